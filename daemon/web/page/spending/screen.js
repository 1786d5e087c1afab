// The Spending screen: what model calls have cost, by day, by model and by project.

import { call } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { overview } from "../daemon/overview.js";
import { href } from "../shell/routes.js";
import { count } from "../text/format.js";
import { Page, Section, Tabs } from "../ui/page.js";
import { Empty, Loaded, Note } from "../ui/states.js";
import { html, useEffect } from "../vendor/vendor.js";
import { DayChart, Shares } from "./charts.js";
import { COST, TOKENS } from "./units.js";

const PERIODS = [7, 30, 90];
const USUAL_PERIOD = 30;

/** @typedef {{days: Api.Stats, models: Api.Stats, projects: Api.Stats, since: Date}} Figures */

/** @param {ScreenProps} props */
export function SpendingScreen({ query }) {
  const period = PERIODS.find((days) => String(days) === query.days) ?? USUAL_PERIOD;
  const figures = useLoad(() => loadFigures(period), [period]);
  useEffect(figures.reload, [overview.value]);

  // Local models cost nothing, so their users see tokens first.
  const total = figures.value?.days.total;
  const isFree = total !== undefined && total.calls > 0 && COST.of(total) === 0;
  const unit = query.unit === "tokens" || (isFree && query.unit !== "cost") ? TOKENS : COST;

  /** @type {(label: string, changes: object, current: boolean) => object} */
  const tab = (label, changes, current) => ({ label, href: href("/spending", { ...query, ...changes }), current });
  const actions = html`
    <${Tabs} label="Unit" items=${[COST, TOKENS].map((one) => tab(one.label, { unit: one.name }, one === unit))} />
    <${Tabs} label="Period" items=${PERIODS.map((days) => tab(`${days} days`, { days }, days === period))} />
  `;
  return html`<${Page} title="Spending" subtitle="Model calls in all projects" actions=${actions}>
    <${Loaded} of=${figures}>${(/** @type {Figures} */ value) => html`<${Spending} ...${value} unit=${unit} />`}<//>
  <//>`;
}

/** @param {Figures & {unit: import("./units.js").Unit}} props */
function Spending({ days, models, projects, since, unit }) {
  const { total } = days;
  if (total.calls === 0) {
    return html`<div class="card">
      <${Empty} icon="chart" title="Nothing was spent">No model was called in this period.<//>
    </div>`;
  }
  const { inputTokens, cacheReadTokens = 0 } = total.usage;
  const stats = [
    ["Cost", COST.show(total)],
    ["Tokens", TOKENS.show(total)],
    ["Model calls", count(total.calls)],
    ["Input read from cache", inputTokens > 0 ? `${Math.round((100 * cacheReadTokens) / inputTokens)}%` : "unknown"],
  ];
  return html`
    <dl class="stats">
      ${stats.map(([name, value]) => html`<div class="stat"><dt>${name}</dt><dd>${value}</dd></div>`)}
    </dl>
    ${
      total.usage.cost === undefined &&
      html`<${Note}>
      The price of some calls is unknown, so the costs leave them out.
    <//>`
    }
    <${Section} title="By day"><${DayChart} groups=${days.groups} since=${since} unit=${unit} /><//>
    <div class="columns">
      <${Section} title="By model"><${Shares} groups=${models.groups} unit=${unit} /><//>
      <${Section} title="By project"><${Shares} groups=${projects.groups} unit=${unit} areFolders /><//>
    </div>
  `;
}

/**
 * @param {number} period In days, today included.
 * @returns {Promise<Figures>}
 */
async function loadFigures(period) {
  const now = new Date();
  const since = new Date(now.getFullYear(), now.getMonth(), now.getDate() - period + 1);
  const stats = (/** @type {Api.Grouping} */ by) => call("usage/stats", { by, since: since.toISOString() });
  const [days, models, projects] = await Promise.all([stats("day"), stats("model"), stats("project")]);
  return { days, models, projects, since };
}
