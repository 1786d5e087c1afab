// A run in time: a lane for each task, with its attempts as bars and its checks as marks below them.

import { useFirst } from "../review/first.js";
import { duration, plural, words } from "../text/format.js";
import { toneOf } from "../ui/badge.js";
import { html } from "../vendor/vendor.js";

/**
 * @typedef {{start: number, end: number, tone: string, label: string, row: number}} Span
 * @typedef {{task?: Api.Task, attempts: Span[], checks: Span[], last: number}} Lane
 */

const FIRST_LANES = 20;
/** An idle time that is longer than this share of the busy time is drawn only that wide. */
const MAX_IDLE_SHARE = 0.04;
/** Spans that overlap get rows of their own, up to this many. */
const MAX_ROWS = 8;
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
  const lanes = lanesOf(timeline, tasks, now);
  // Of a long run, the latest work is what is wanted first.
  const isLong = lanes.length > FIRST_LANES;
  const [first, more] = useFirst(
    isLong ? lanes.toSorted((one, other) => other.last - one.last) : lanes,
    FIRST_LANES,
    "lane",
  );
  if (lanes.length === 0) return html`<p class="card pad muted">No attempt has started yet.</p>`;

  const axis = axisOf(first.flatMap((lane) => [...lane.attempts, ...lane.checks]));
  const clock = now - axis.start > 12 * 3600_000 ? DAY_AND_CLOCK : CLOCK;
  /** @type {(spans: Span[], kind: string) => Children} */
  const track = (spans, kind) => {
    const rows = spans.reduce((most, span) => Math.max(most, span.row + 1), 0);
    return html`<div class="timeline-${kind}" style=${{ "--rows": String(rows) }}>
      ${spans.map(({ start, end, tone, label, row }) => {
        const style = { left: `${axis.at(start)}%`, width: `${axis.at(end) - axis.at(start)}%`, "--row": String(row) };
        return html`<span class="tone-${tone}" style=${style} role="img" aria-label=${label} title=${label} />`;
      })}
    </div>`;
  };

  return html`<div class="card timeline">
    <ul>
      ${first.map(
        ({ task, attempts, checks }) => html`<li key=${task?.taskId ?? ""}>
          ${task ? html`<a class="truncate" href=${link(task)}>${task.title}</a>` : html`<span class="muted">The branch</span>`}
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
   * @param {string} label
   */
  const add = (kind, { taskId, startedAt, finishedAt }, tone, label) => {
    const task = byId.get(taskId ?? "");
    if (taskId && !task) return;
    const lane = lanes.get(task) ?? { task, attempts: [], checks: [], last: 0 };
    lanes.set(task, lane);
    const start = Date.parse(startedAt);
    const end = Math.max(finishedAt ? Date.parse(finishedAt) : now, start);
    const taken = new Set(lane[kind].slice(-4 * MAX_ROWS).flatMap((span) => (span.end > start ? [span.row] : [])));
    let row = 0;
    while (taken.has(row) && row < MAX_ROWS - 1) row++;
    lane[kind].push({ start, end, tone, row, label: `${label}, ${duration(end - start)}` });
    lane.last = Math.max(lane.last, end);
  };

  for (const attempt of attempts) {
    const { outcome, stage, cause } = attempt;
    const tone = outcome ? toneOf(outcome) : "accent";
    add("attempts", attempt, tone, `Attempt ${words(cause ?? outcome ?? stage ?? "running")}`);
  }
  for (const check of checks) {
    const { command = "The verifier", purpose, verdict, finishedAt } = check;
    const result = { pass: "passed", fail: "failed" }[String(verdict)] ?? verdict ?? (finishedAt ? "stopped" : "runs");
    const tone = !finishedAt ? "accent" : purpose === "before" ? "neutral" : toneOf(verdict ?? "");
    add("checks", check, tone, `${command} ${result} ${PURPOSES[purpose] ?? ""}`);
  }
  return [...lanes.values()].sort((one, other) => Number(!one.task) - Number(!other.task));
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
