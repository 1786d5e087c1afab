// The Run screen: where a run stands, drawn live, with the buttons that steer it.

import { call, listAll } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { hasEnded, overview } from "../daemon/overview.js";
import { ApprovalCard } from "../inbox/approval.js";
import { Flags } from "../review/proof.js";
import { href, setQuery } from "../shell/routes.js";
import { cost, dollars, duration, tokenCounts, words } from "../text/format.js";
import { message } from "../text/message.js";
import { Badge, Status } from "../ui/badge.js";
import { Section } from "../ui/page.js";
import { Failure, Loaded, Note } from "../ui/states.js";
import { html, useEffect, useState } from "../vendor/vendor.js";
import { RunControls } from "./controls.js";
import { RunFrame, RunPlaceholder } from "./frame.js";
import { useTaskEvents } from "./live.js";
import { lookOf, standingOf } from "./look.js";
import { TaskDialog } from "./task.js";
import { Tasks } from "./tasks.js";
import { Timeline } from "./timeline.js";

/** A model's call is no event of the run, so the cost of an open run is read this often. */
const COST_MS = 3000;
const PAGE_LENGTH = 1000;
/** The order of the parts of the progress bar. */
const TONES = ["good", "warn", "bad", "accent", "neutral"];

/** @param {ScreenProps} props */
export function RunScreen({ id, query }) {
  const runLoad = useLoad(() => call("run/get", { runId: id }), [id]);
  const run = runLoad.value;
  const runId = run?.runId;
  const tasksLoad = useLoad(async () => runId && listAll("task/list", { runId, limit: PAGE_LENGTH }, "tasks"), [runId]);
  const timelineLoad = useLoad(async () => (runId ? call("run/timeline", { runId }) : undefined), [runId]);
  const reload = () => {
    for (const load of [runLoad, tasksLoad, timelineLoad]) load.reload();
  };
  useTaskEvents(run, reload);
  const isOpen = run !== undefined && !hasEnded(run);
  useEvery(isOpen && COST_MS, runLoad.reload);
  if (!run) return html`<${RunPlaceholder} load=${runLoad} />`;

  const tasks = tasksLoad.value || [];
  const attempts = timelineLoad.value?.attempts ?? [];
  const stages = new Map(attempts.flatMap(({ taskId, stage }) => (stage ? [[taskId, stage]] : [])));
  const standing = (/** @type {Api.Task} */ task) => standingOf(task, stages.get(task.taskId));
  const link = (/** @type {Api.Task} */ task) => href(`/run/${id}`, { ...query, task: task.taskId });
  const chosen =
    query.task && tasks.find((task) => task.taskId.startsWith(query.task ?? "") || task.name === query.task);
  const { approvals, isHeld } = needsOf(run, attempts);
  const waits = tasks.flatMap((task) => task.waiting ?? []);
  const wait = isHeld || waits.length > approvals.length ? waits.at(0) : undefined;
  const trouble = run.outage?.message ?? run.reason;
  const note = trouble ?? wait;
  // A step that waits for an outside event is no trouble.
  const tone = run.status === "failed" ? "bad" : trouble || isHeld ? "warn" : "neutral";

  return html`<${RunFrame}
    run=${run}
    view="progress"
    badges=${run.status === "completed" && run.verification && html`<${Status} value=${run.verification} />`}
    actions=${html`
      <${RunControls} run=${run} isHeld=${isHeld} onChange=${reload} />
      ${!isOpen && html`<a class="button primary" href=${href(`/run/${run.runId}/review`)}>Review the changes</a>`}
    `}
  >
    <${Failure} error=${runLoad.error} retry=${reload} />
    ${note && html`<${Note} tone=${tone}><span class="verbatim">${message(note)}</span><//>`}
    <${Flags} flags=${run.flags} />
    ${
      approvals.length > 0 &&
      html`<${Section} title="Waiting for you" count=${approvals.length}>
        ${approvals.map((approval) => html`<${ApprovalCard} key=${approval.approvalId} approval=${approval} />`)}
      <//>`
    }
    <${Figures} run=${run} timeline=${timelineLoad.value} standings=${tasks.map(standing)} />
    <${Loaded} of=${tasksLoad}>${() => html`<${Tasks} ...${{ tasks, standing, link }} />`}<//>
    <${Loaded} of=${timelineLoad}>
      ${(/** @type {Api.Timeline} */ timeline) => html`<div class="run-lower">
        <${Section} title="Timeline"><${LiveTimeline} ...${{ timeline, tasks, link, isOpen }} /><//>
        <${Section} title="Merge queue" count=${timeline.queue.length}><${Queue} ...${{ timeline, tasks, link }} /><//>
      </div>`}
    <//>
    ${
      chosen &&
      html`<${TaskDialog}
        key=${chosen.taskId}
        ...${{ tasks, runId }}
        task=${chosen}
        standing=${standing(chosen)}
        onClose=${() => setQuery({ task: undefined })}
      />`
    }
  <//>`;
}

/**
 * What the run's agents, checks and gates ask, and whether an agent is paused.
 * @param {Api.Run} run
 * @param {Api.TimedAttempt[]} attempts
 */
function needsOf(run, attempts) {
  const { approvals = [], sessions = [] } = overview.value ?? {};
  const ids = new Set([...attempts, ...sessions.filter((it) => it.runId === run.runId)].map((it) => it.sessionId));
  return {
    approvals: approvals.filter((approval) => ids.has(approval.sessionId)),
    isHeld: sessions.some((session) => session.status === "paused" && ids.has(session.sessionId)),
  };
}

/** @param {{run: Api.Run, timeline?: Api.Timeline, standings: string[]}} props */
function Figures({ run, timeline, standings }) {
  useEvery(!hasEnded(run) && 1000);
  const { usage, maxCost, counts } = run;
  const total = Object.values(counts).reduce((sum, number) => sum + number, 0);
  // Applying a run counts as an update of it, and is no work.
  const work = [...(timeline?.attempts ?? []), ...(timeline?.checks ?? [])];
  const last = work.reduce((latest, { finishedAt }) => Math.max(latest, finishedAt ? Date.parse(finishedAt) : 0), 0);
  const end = hasEnded(run) ? last || Date.parse(run.updatedAt) : Date.now();
  /** @type {Map<string, number>} */
  const shares = new Map();
  for (const standing of standings) shares.set(standing, (shares.get(standing) ?? 0) + 1);
  const place = (/** @type {string} */ standing) =>
    standing === "pending" ? TONES.length : TONES.indexOf(lookOf(standing).tone);
  const parts = [...shares].sort(([one], [other]) => place(one) - place(other));

  return html`<div class="card run-figures">
    <dl>
      <div><dt>Completed</dt><dd>${counts.completed ?? 0}<small> of ${total}</small></dd></div>
      <div><dt>Cost</dt><dd>${cost(usage)}${maxCost !== undefined && html`<small> of ${dollars(maxCost)}</small>`}</dd></div>
      <div><dt>Tokens</dt><dd>${tokenCounts(usage, (word) => html`<small>${word}</small>`)}</dd></div>
      <div><dt>Time</dt><dd>${duration(end - Date.parse(run.createdAt))}</dd></div>
    </dl>
    <div class="run-bar" aria-hidden="true">
      ${parts.map(([standing, number]) => html`<i class="tone-${lookOf(standing).tone} run-${standing}" style=${{ flexGrow: number }} />`)}
    </div>
    <div class="timeline-legend">
      ${parts.map(([standing, number]) => html`<span><i class="tone-${lookOf(standing).tone} run-${standing}" />${number} ${words(standing)}</span>`)}
    </div>
  </div>`;
}

/** @param {{timeline: Api.Timeline, tasks: Api.Task[], link: (task: Api.Task) => string, isOpen: boolean}} props */
function LiveTimeline({ isOpen, ...props }) {
  useEvery(isOpen && 1000);
  // An ended run has nothing that lasts until now, and need not be laid out again.
  return html`<${Timeline} ...${props} now=${isOpen ? Date.now() : 0} />`;
}

/** @param {{timeline: Api.Timeline, tasks: Api.Task[], link: (task: Api.Task) => string}} props */
function Queue({ timeline, tasks, link }) {
  if (timeline.queue.length === 0) {
    return html`<p class="card pad muted">Nothing waits to land. Work that has passed its checks queues here.</p>`;
  }
  const byId = new Map(tasks.map((task) => [task.taskId, task]));
  return html`<ol class="card run-queue">
    ${timeline.queue.map(({ attemptId, taskId, inBatch }) => {
      const task = byId.get(taskId);
      return html`<li key=${attemptId}>
        ${task ? html`<a class="grow truncate" href=${link(task)}>${task.title}</a>` : html`<span class="grow">A new task</span>`}
        <${Badge} tone=${inBatch ? "accent" : "neutral"}>${inBatch ? "landing" : "waits"}<//>
      </li>`;
    })}
  </ol>`;
}

/**
 * Acts at an interval while the page is seen. Without an action, it draws the component again.
 * @param {number | false} ms
 * @param {() => void} [action]
 */
function useEvery(ms, action) {
  const [, redraw] = useState({});
  useEffect(() => {
    if (!ms) return;
    const timer = setInterval(() => document.hidden || (action ? action() : redraw({})), ms);
    return () => clearInterval(timer);
  }, [ms]);
}
