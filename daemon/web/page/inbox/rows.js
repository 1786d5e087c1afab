// A session or a run as one row of a list.

import { call } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { hasEnded, waitingForUser } from "../daemon/overview.js";
import { go, href } from "../shell/routes.js";
import { baseName, cost, plural } from "../text/format.js";
import { message } from "../text/message.js";
import { Badge, Status, toneOf } from "../ui/badge.js";
import { Button } from "../ui/button.js";
import { Icon } from "../ui/icon.js";
import { Ago } from "../ui/time.js";
import { html } from "../vendor/vendor.js";

/** The statuses that a run's bar shows, from the left. The other tasks are its empty part. */
const BAR = ["completed", "skipped", "failed", "blocked", "in_progress"];

/** @param {{work: (Api.Session | Api.Run)[]}} props */
export function WorkRows({ work }) {
  if (work.length === 0) return null;
  return html`<ul class="rows card">
    ${work.map((item) =>
      "sessionId" in item
        ? html`<${SessionRow} key=${item.sessionId} session=${item} />`
        : html`<${RunRow} key=${item.runId} run=${item} />`,
    )}
  </ul>`;
}

export function NewSession() {
  return html`<${Button} kind="primary" icon="plus" needs="session/create" onClick=${() => go("/sessions/new")}>
    New session
  <//>`;
}

export function NewPlan() {
  return html`<${Button} icon="run" needs="task/run" onClick=${() => go("/plan")}>Plan a run<//>`;
}

/**
 * An idle session shows how its last turn ended.
 * @param {Api.Session} session
 */
export function statusOf(session) {
  return (session.status === "idle" && session.lastTurn) || session.status;
}

/**
 * A run that has no title is named after its first task.
 * @param {Api.Run} run
 */
export function useRunTitle(run) {
  const given = run.title ?? run.workflow;
  const { value: first } = useLoad(
    async () => (given ? undefined : (await call("task/list", { runId: run.runId, limit: 1 })).tasks[0]),
    [run.runId],
  );
  const total = taskCount(run);
  if (given || !first) return given ?? `Run of ${plural(total, "task")}`;
  return total > 1 ? `${first.title}, and ${total - 1} more` : first.title;
}

/** @param {{session: Api.Session}} props */
function SessionRow({ session }) {
  const { sessionId, status, runningJobs } = session;
  const { value: pause } = useLoad(
    async () => (status === "paused" ? (await call("session/brief", { sessionId })).paused : undefined),
    [status],
  );
  return html`<${Row}
    item=${session}
    icon="chat"
    path="/session/${sessionId}"
    title=${session.title || "New session"}
    status=${statusOf(session)}
    facts=${[session.usage && cost(session.usage), runningJobs && plural(runningJobs, "background command")]}
    reason=${pause?.message}
  >
    <${Status} value=${statusOf(session)} />
  <//>`;
}

/** @param {{run: Api.Run}} props */
function RunRow({ run }) {
  const total = taskCount(run);
  const done = (run.counts.completed ?? 0) + (run.counts.skipped ?? 0);
  const status = run.status === "completed" ? (run.verification ?? run.status) : run.status;
  const share = (/** @type {string} */ name) => `${(100 * (run.counts[name] ?? 0)) / total}%`;
  const waiting = waitingForUser(run);
  const hasWork = hasEnded(run) && run.branch && run.counts.completed > 0;
  return html`<${Row}
    item=${run}
    icon="run"
    path="/run/${run.runId}"
    title=${useRunTitle(run)}
    status=${status}
    facts=${[`${done} of ${plural(total, "task")}`, hasWork && run.applied && "applied"]}
    reason=${run.outage?.message ?? (run.status === "paused" || run.status === "failed" ? run.reason : undefined)}
  >
    ${waiting > 0 && html`<${Badge} tone="warn">${waiting} waiting<//>`}
    ${
      !hasEnded(run) &&
      html`<span class="progress" aria-hidden="true">
        ${BAR.map((name) => html`<i class="tone-${toneOf(name)}" style=${{ width: share(name) }} />`)}
      </span>`
    }
    <${Status} value=${status} />
    ${hasWork && !run.applied && html`<a class="button" href=${href(`/run/${run.runId}/review`)}>Review</a>`}
  <//>`;
}

/**
 * @param {{item: {cwd: string, updatedAt: string}, icon: string, path: string, title: string, status: string,
 *   facts: unknown[], reason?: string, children: Children}} props
 */
function Row({ item, icon, path, title, status, facts, reason, children }) {
  return html`<li class="work">
    <span class="tile tone-${toneOf(status)}"><${Icon} name=${icon} /></span>
    <div class="work-text">
      <a class="work-title" href=${href(path)}>${title}</a>
      <div class="facts">
        <bdi title=${item.cwd}>${baseName(item.cwd)}</bdi>
        ${facts.filter(Boolean).map((fact) => html`<span>${fact}</span>`)}
        <${Ago} time=${item.updatedAt} />
      </div>
      ${reason && html`<p class="work-reason">${message(reason)}</p>`}
    </div>
    <div class="work-end">${children}</div>
  </li>`;
}

/** @param {Api.Run} run */
function taskCount(run) {
  return Object.values(run.counts).reduce((sum, tasks) => sum + tasks, 0);
}
