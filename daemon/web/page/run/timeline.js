// A run in time: a lane for each task, with its attempts as bars and its checks as marks below them.

import { useFirst } from "../review/first.js";
import { duration, plural, words } from "../text/format.js";
import { toneOf } from "../ui/badge.js";
import { html, useMemo } from "../vendor/vendor.js";

/**
 * @typedef {{start: number, end: number, tone: string, label: () => string}} Span
 * @typedef {{task?: Api.Task, attempts: Span[], checks: Span[], last: number}} Lane
 */

const FIRST_LANES = 20;
/** An idle time that is longer than this share of the busy time is drawn only that wide. */
const MAX_IDLE_SHARE = 0.04;
/** Spans that overlap get rows of their own, up to this many. */
const MAX_ROWS = 8;
/** More spans than this in one lane are joined by their colour. */
const MAX_SPANS = 100;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY_AND_CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
/** @type {Record<string, string>} */
const PURPOSES = {
  before: "before the work",
  work: "on the work",
  originals: "with the original tests and scripts",
  batch: "in the merge queue",
  branch: "on the branch",
};

/** @param {{timeline: Api.Timeline, tasks: Api.Task[], now: number, link: (task: Api.Task) => string}} props */
export function Timeline({ timeline, tasks, now, link }) {
  const lanes = useMemo(() => lanesOf(timeline, tasks, now), [timeline, tasks, now]);
  // Of a long run, the latest work is what is wanted first.
  const isLong = lanes.length > FIRST_LANES;
  const [first, more] = useFirst(
    isLong ? lanes.toSorted((one, other) => other.last - one.last) : lanes,
    FIRST_LANES,
    "lane",
  );
  if (lanes.length === 0) return html`<p class="card pad muted">No attempt has started yet.</p>`;

  const axis = axisOf(first.flatMap((lane) => [...lane.attempts, ...lane.checks]));
  const clock = Date.now() - axis.start > 12 * 3600_000 ? DAY_AND_CLOCK : CLOCK;
  /** @type {(spans: Span[], kind: string) => Children} */
  const track = (spans, kind) => {
    const { placed, rows } = inRows(spans.length > MAX_SPANS ? joined(spans) : spans);
    return html`<div class="timeline-${kind}" style=${{ "--rows": String(rows) }}>
      ${placed.map(({ start, end, tone, label: name, row }) => {
        const style = { left: `${axis.at(start)}%`, width: `${axis.at(end) - axis.at(start)}%`, "--row": String(row) };
        const label = `${name()}, ${duration(end - start)}`;
        return html`<span class="tone-${tone}" style=${style} role="img" aria-label=${label} title=${label} />`;
      })}
    </div>`;
  };

  return html`<div class="card timeline">
    <ul>
      ${first.map(
        ({ task, attempts, checks }) => html`<li key=${task?.taskId ?? ""}>
          ${task ? html`<a class="truncate" href=${link(task)}>${task.title}</a>` : html`<span class="muted">The whole run</span>`}
          <div class="timeline-track">
            ${axis.breaks.map((at) => html`<i class="timeline-break" style=${{ left: `${at}%` }} />`)}
            ${track(attempts, "attempts")}${track(checks, "checks")}
          </div>
          <span class="timeline-time">${duration(busyTime(attempts.length > 0 ? attempts : checks))}</span>
        </li>`,
      )}
    </ul>
    <div class="timeline-axis"><span>${clock.format(axis.start)}</span><span>${clock.format(axis.end)}</span></div>
    <div class="timeline-legend">
      <span><i class="timeline-key-attempt tone-good" />attempt</span>
      <span><i class="tone-neutral" />check before the work</span>
      <span><i class="tone-good" />check passed</span>
      <span><i class="tone-bad" />check failed</span>
      ${axis.breaks.length > 0 && html`<span><i class="timeline-key-break" />${plural(axis.breaks.length, "idle time")} left out</span>`}
    </div>
    ${more}
  </div>`;
}

/**
 * @param {Api.Timeline} timeline
 * @param {Api.Task[]} tasks
 * @param {number} now
 */
function lanesOf({ attempts, checks }, tasks, now) {
  const byId = new Map(tasks.map((task) => [task.taskId, task]));
  /** @type {Map<Api.Task | undefined, Lane>} */
  const lanes = new Map();
  /**
   * @param {"attempts" | "checks"} kind
   * @param {{taskId?: string, startedAt: string, finishedAt?: string}} item
   * @param {string} tone
   * @param {() => string} label Called only for what is drawn.
   */
  const add = (kind, { taskId, startedAt, finishedAt }, tone, label) => {
    const task = byId.get(taskId ?? "");
    if (taskId && !task) return;
    const lane = lanes.get(task) ?? { task, attempts: [], checks: [], last: 0 };
    lanes.set(task, lane);
    const start = Date.parse(startedAt);
    const end = Math.max(finishedAt ? Date.parse(finishedAt) : now, start);
    lane[kind].push({ start, end, tone, label });
    lane.last = Math.max(lane.last, end);
  };

  for (const attempt of attempts) {
    const { outcome, stage, cause } = attempt;
    const tone = outcome ? toneOf(outcome) : "accent";
    add("attempts", attempt, tone, () => `Attempt ${words(cause ?? outcome ?? stage ?? "running")}`);
  }
  for (const check of checks) {
    const { command = "The verifier", purpose, verdict, finishedAt } = check;
    const result = { pass: "passed", fail: "failed" }[String(verdict)] ?? verdict ?? (finishedAt ? "stopped" : "runs");
    const tone = !finishedAt ? "accent" : purpose === "before" ? "neutral" : toneOf(verdict ?? "");
    add("checks", check, tone, () => `${command} ${result} ${PURPOSES[purpose] ?? ""}`);
  }
  return [...lanes.values()].sort((one, other) => Number(!one.task) - Number(!other.task));
}

/**
 * Gives each span the first row that is free.
 * @param {Span[]} spans
 */
function inRows(spans) {
  /** @type {number[]} */
  const ends = [];
  const placed = spans.map((span) => {
    const free = ends.findIndex((end) => end <= span.start);
    const row = free < 0 ? Math.min(ends.length, MAX_ROWS - 1) : free;
    ends[row] = Math.max(ends[row] ?? 0, span.end);
    return { ...span, row };
  });
  return { placed, rows: ends.length };
}

/**
 * One span for each colour, from its first start to its last end.
 * @param {Span[]} spans
 * @returns {Span[]}
 */
function joined(spans) {
  return [...new Set(spans.map((span) => span.tone))].map((tone) => {
    const alike = spans.filter((span) => span.tone === tone);
    const end = alike.reduce((latest, span) => Math.max(latest, span.end), 0);
    const rest = alike.length > 1 ? `, and ${alike.length - 1} more like it` : "";
    return { start: alike[0].start, end, tone, label: () => alike[0].label() + rest };
  });
}

/**
 * Maps times to percents. Long idle times, such as a night before a revision, are left out.
 * @param {Span[]} spans
 */
function axisOf(spans) {
  const busy = merged(spans);
  const maxIdle = MAX_IDLE_SHARE * busyTime(spans) + 1;
  let length = 0;
  /** @type {number[]} */
  const breaks = [];
  const stretches = busy.map(({ start, end }, index) => {
    const idle = index > 0 ? start - busy[index - 1].end : 0;
    if (idle > maxIdle) breaks.push(length + maxIdle / 2);
    const offset = length + Math.min(idle, maxIdle);
    length = offset + end - start;
    return { start, offset };
  });
  const percent = (/** @type {number} */ offset) => (100 * offset) / (length || 1);
  const at = (/** @type {number} */ time) => {
    const { start, offset } = stretches.findLast((stretch) => stretch.start <= time) ?? stretches[0];
    return percent(offset + time - start);
  };
  return { start: busy[0].start, end: busy[busy.length - 1].end, at, breaks: breaks.map(percent) };
}

/** @param {Span[]} spans */
function busyTime(spans) {
  return merged(spans).reduce((sum, { start, end }) => sum + end - start, 0);
}

/**
 * The stretches of time that at least one span covers, in order.
 * @param {Span[]} spans
 */
function merged(spans) {
  /** @type {{start: number, end: number}[]} */
  const stretches = [];
  for (const { start, end } of spans.toSorted((one, other) => one.start - other.start)) {
    const last = stretches.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else stretches.push({ start, end });
  }
  return stretches;
}
