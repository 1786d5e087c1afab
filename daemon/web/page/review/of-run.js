// The review of a run: each task's changes beside what its checks have shown.

import { call } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { hasEnded } from "../daemon/overview.js";
import { RunFrame, RunPlaceholder } from "../run/frame.js";
import { useTaskEvents } from "../run/live.js";
import { href } from "../shell/routes.js";
import { cost, duration, plural, words } from "../text/format.js";
import { Markdown } from "../text/markdown.js";
import { message } from "../text/message.js";
import { Badge, Status, toneOf } from "../ui/badge.js";
import { Failure, Note } from "../ui/states.js";
import { html, useMemo } from "../vendor/vendor.js";
import { ApplyButton, DropButton, RebaseButton } from "./actions.js";
import { Changes } from "./changes.js";
import { Checks, Flags, Opinion, TaskVerdict, Verdict } from "./proof.js";

/** @typedef {import("./changes.js").Group} Group */

/** The events after which a review may look different. */
const TELLING = /^(task\.|run\.|attempt\.(finished|waiting)$)/;

/** @type {import("./comments.js").Courier} */
const COURIER = {
  method: "task/revise",
  effect: "Each task's agent gets its comments together. Its revision is checked, and lands on the run's branch.",
  recipient: (draft) => draft.group,
  send: (taskId, comments, idempotencyKey) => call("task/revise", { taskId, comments, idempotencyKey }),
};

/** @param {ScreenProps} props */
export function RunReviewScreen({ id, query }) {
  const load = useLoad(async () => {
    const [report, listed] = await Promise.all([
      call("run/report", { runId: id, withoutFiles: true }),
      // The proof is still worth showing when git has lost the commits.
      call("review/files", { runId: id }).catch((/** @type {Error} */ error) => error),
    ]);
    return { report, listed };
  }, [id]);
  const { report, listed } = load.value ?? {};
  useTaskEvents(report?.run, load.reload, TELLING);
  const groups = useMemo(() => report && listed && groupsOf(report, listed), [load.value]);
  if (!report || !groups) return html`<${RunPlaceholder} load=${load} />`;

  const { run } = report;
  /** @type {import("./changes.js").Source} */
  const source = {
    subject: run.runId,
    groupParam: "task",
    diff: (task, fileId, context) =>
      call("review/diff", { runId: run.runId, taskId: task || undefined, fileId, context }),
  };
  const hasWork = run.branch && groups.some((group) => group.files.length > 0);
  return html`<${RunFrame}
    run=${run}
    view="review"
    badges=${run.applied && hasWork && html`<${Status} value="applied" />`}
    actions=${hasWork && html`${!run.workflow && html`<${RebaseButton} run=${run} />`}<${ApplyButton} report=${report} />`}
  >
    <${Failure} error=${load.error ?? (listed instanceof Error ? listed : undefined)} retry=${load.reload} />
    <${RunProof} report=${report} />
    <${Changes} source=${source} groups=${groups} courier=${COURIER} query=${query} />
  <//>`;
}

/** @param {{report: Api.Report}} props */
function RunProof({ report: { run, checks, commit, uncheckedCommit, opinions = [] } }) {
  const { tone, title, because } = runVerdict(run, commit?.slice(0, 8));
  const passing = checks.filter((check) => check.after === "pass").length;
  return html`<div class="card review-summary">
    <${Verdict} tone=${tone} title=${title}>${because}<//>
    ${
      uncheckedCommit &&
      html`<${Note} tone="warn">
        The branch has moved to <code>${uncheckedCommit.slice(0, 8)}</code> since the run ended. No result here is about
        that commit.
      <//>`
    }
    ${!run.branch && html`<${Note}>This run worked outside git, so its changes are in the folder and have no diff.<//>`}
    ${run.workflow && html`<p class="muted small">The steps of a workflow cannot be revised, dropped or rebased.</p>`}
    <${Flags} flags=${run.flags} />
    ${
      checks.length > 0 &&
      html`<details class="proof-details" open=${hasEnded(run) && passing < checks.length}>
        <summary>Checks on the last commit: ${passing} of ${checks.length} pass</summary>
        <${Checks} checks=${checks} />
      </details>`
    }
    ${opinions.map(
      ({
        criteria,
        check,
        obstacle,
      }) => html`<${Opinion} title="A model's opinion of the plan's criteria" check=${check}>
        <ol class="review-bullets">${criteria.map((criterion) => html`<li>${criterion}</li>`)}</ol>
        ${obstacle && html`<p class="muted">${message(obstacle)}</p>`}
      <//>`,
    )}
  </div>`;
}

/**
 * @param {Api.Run} run
 * @param {string} [commit]
 * @returns {{tone: Tone, title: string, because?: Children}}
 */
function runVerdict(run, commit) {
  const reason = run.reason && message(run.reason);
  const tone = toneOf(run.verification ?? "");
  if (!hasEnded(run)) {
    const because = reason ?? "This is what has landed so far. All checks run again on the last commit.";
    return { tone: toneOf(run.status), title: `The run is ${run.status}`, because };
  }
  if (run.status !== "completed") {
    return {
      tone: toneOf(run.status),
      title: run.status === "failed" ? "The run failed" : "The run was cancelled",
      because: reason,
    };
  }
  if (run.verification === "passed") {
    const because = html`The daemon ran every check itself${commit && html`, on a fresh checkout of <code>${commit}</code>`}.`;
    return { tone, title: "Every check passes on the run's last commit", because };
  }
  if (run.verification === "needsReview") {
    const because = run.needsReview ? `The checks alone do not prove ${plural(run.needsReview, "task")}.` : reason;
    return { tone, title: "The run needs your review", because };
  }
  const because = run.unverified ? `No check proves ${plural(run.unverified, "task")}.` : reason;
  return { tone, title: run.verification === "failed" ? "A check fails" : "The run is unverified", because };
}

/**
 * The tasks in the order in which they landed, and then those that have no changes.
 * @param {Api.Report} report
 * @param {Api.ChangeGroups | Error} listed
 * @returns {Group[]}
 */
function groupsOf({ run, tasks }, listed) {
  const changed = listed instanceof Error ? [] : listed.groups;
  const left = new Map(tasks.map((task) => [task.taskId, task]));
  const groups = changed.map(({ taskId, files }) => {
    const task = left.get(taskId ?? "");
    left.delete(taskId ?? "");
    return task ? ofTask(task, files, tasks) : ofOthers(taskId, files);
  });
  for (const task of left.values()) {
    // Most steps of a workflow only find something out.
    if (task.step && task.kind !== "agent" && task.checks.length === 0 && task.status !== "failed") continue;
    let whyEmpty =
      task.status === "completed" ? "This task changed no file." : "No work of this task is on the branch.";
    if (listed instanceof Error || !run.branch) whyEmpty = "The changes cannot be listed.";
    groups.push({ ...ofTask(task, [], tasks), whyEmpty });
  }
  return groups;
}

/**
 * @param {Api.TaskReport} task
 * @param {Api.ChangedFile[]} files
 * @param {Api.TaskReport[]} tasks
 * @returns {Group}
 */
function ofTask(task, files, tasks) {
  const flagged = (task.flags ?? []).flatMap(({ code, paths = [] }) => paths.map((path) => [path, words(code)]));
  const hasLanded = !task.step && (task.status === "completed" || files.length > 0);
  const notes = (task.kept ?? []).map(({ path }) => `Work that is not on the branch is kept in ${path}.`);
  if (new Set(files.map((file) => file.path)).size < files.length) {
    notes.push("A file is listed twice where other work changed it between two commits of this task.");
  }
  return {
    id: task.taskId,
    title: task.title,
    badges: task.name && task.name !== task.title && html`<${Badge}>${task.name}<//>`,
    files,
    notes,
    flags: new Map(/** @type {[string, string][]} */ (flagged)),
    canComment: hasLanded,
    proof: html`<${TaskProof} task=${task} />`,
    actions: hasLanded && files.length > 0 && html`<${DropButton} task=${task} tasks=${tasks} />`,
  };
}

/**
 * @param {string | undefined} taskId Set for a task that a later run has taken.
 * @param {Api.ChangedFile[]} files
 * @returns {Group}
 */
function ofOthers(taskId, files) {
  return {
    id: taskId ?? "",
    title: "Also on the branch",
    files,
    notes: [],
    canComment: false,
    proof: html`<${Verdict} tone="neutral" title="No task of this run">
      These changes come from another run, or from someone's own commits. Applying the run brings them too.
    <//>`,
  };
}

/** @param {{task: Api.TaskReport}} props */
function TaskProof({ task }) {
  const { flags, checks, review, output, attempts, millis, usage, sessionId } = task;
  return html`
    <${TaskVerdict} task=${task} />
    <${Flags} flags=${flags} />
    <${Checks} checks=${checks} />
    ${review && html`<${Opinion} title="The verifier's opinion" check=${review} />`}
    ${output && html`<${Opinion} title="What the agent says"><${Markdown} text=${String(output)} /><//>`}
    ${
      attempts > 0 &&
      html`<p class="proof-facts">
        <span>${plural(attempts, "attempt")}</span><span>${duration(millis)}</span><span>${cost(usage)}</span>
        ${sessionId && html`<a href=${href(`/session/${sessionId}`)}>Transcript</a>`}
      </p>`
    }
  `;
}
