// The bars of the Spending screen.

import { baseName, plural } from "../text/format.js";
import { Icon } from "../ui/icon.js";
import { html, useState } from "../vendor/vendor.js";

/** @typedef {import("./units.js").Unit} Unit */

const DAY_MS = 86_400_000;
// A day's name is a date with no zone, which JavaScript reads as one in UTC.
const DAY_NAME = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {{groups: Api.Spending[], since: Date, unit: Unit}} props `groups` has the latest day first. */
export function DayChart({ groups, since, unit }) {
  const [pointedAt, pointAt] = useState(/** @type {number | undefined} */ (undefined));
  const byDay = new Map(groups.map((group) => [Date.parse(group.name), group]));
  // The daemon's days are those of its own time zone, and may lie one outside the browser's.
  const first = Math.min(dayOf(since), ...byDay.keys());
  const last = Math.max(dayOf(new Date()), ...byDay.keys());
  const days = Array.from({ length: (last - first) / DAY_MS + 1 }, (_, index) => first + index * DAY_MS);
  const top = roundUp(Math.max(...groups.map(unit.of)));

  const shownDay = pointedAt ?? Date.parse(groups[0].name);
  const shown = byDay.get(shownDay);
  return html`<div class="card pad stack">
    <p class="chart-reading">
      <strong>${shown ? unit.show(shown) : unit.format(0)}</strong>
      <span class="muted">on ${DAY_NAME.format(shownDay)}, in ${plural(shown?.calls ?? 0, "call")}</span>
    </p>
    <div class="chart" role="img" aria-label="${unit.label} of each day. The table below has the figures.">
      <div class="chart-scale">${[top, top / 2, 0].map((amount) => html`<span>${unit.format(amount)}</span>`)}</div>
      <div class="chart-bars">
        ${days.map((day) => {
          const group = byDay.get(day);
          const height = `${group ? (100 * unit.of(group)) / top : 0}%`;
          return html`<span class=${day === shownDay ? "shown" : ""} onPointerEnter=${() => pointAt(day)}>
            ${group && html`<i style=${{ height }} />`}
          </span>`;
        })}
      </div>
      <div class="chart-days">
        ${[first, days[days.length >> 1], last].map((day) => html`<span>${DAY_NAME.format(day)}</span>`)}
      </div>
    </div>
    <details class="fold">
      <summary class="step"><span class="muted">Show as a table</span><${Icon} name="chevron" /></summary>
      <table class="table">
        <thead><tr><th>Day</th><th>Calls</th><th>${unit.label}</th></tr></thead>
        <tbody>
          ${[...byDay].map(
            ([day, group]) => html`<tr>
              <td>${DAY_NAME.format(day)}</td><td>${group.calls}</td><td>${unit.show(group)}</td>
            </tr>`,
          )}
        </tbody>
      </table>
    </details>
  </div>`;
}

/** @param {{groups: Api.Spending[], unit: Unit, areFolders?: boolean}} props */
export function Shares({ groups, unit, areFolders }) {
  const sorted = groups.toSorted((a, b) => unit.of(b) - unit.of(a));
  const top = sorted.length > 0 ? unit.of(sorted[0]) : 0;
  // Two projects of one name are told apart by their whole paths.
  const isUnique = (/** @type {string} */ name) =>
    groups.filter((one) => baseName(one.name) === baseName(name)).length === 1;
  return html`<ul class="card pad shares">
    ${sorted.map(
      (group) => html`<li key=${group.name}>
        <span class="truncate" title=${group.name}>
          ${areFolders && isUnique(group.name) ? baseName(group.name) : group.name}
        </span>
        <span class="small muted">${plural(group.calls, "call")}</span>
        <strong>${unit.show(group)}</strong>
        <span class="progress">
          <i class="tone-accent" style=${{ width: `${(100 * unit.of(group)) / (top || 1)}%` }} />
        </span>
      </li>`,
    )}
  </ul>`;
}

/** @param {Date} time */
function dayOf(time) {
  return Date.UTC(time.getFullYear(), time.getMonth(), time.getDate());
}

/**
 * The next round figure, whose half is round too.
 * @param {number} amount
 */
function roundUp(amount) {
  const least = Math.max(amount, 0.02);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 4, 6, 8].find((factor) => factor * power >= least) ?? 10);
}
