// What a reviewer can do with a run's work: drop a task, rebase the run, and apply it. Each asks first.

import { call } from "../daemon/connection.js";
import { useAction } from "../daemon/hooks.js";
import { hasEnded } from "../daemon/overview.js";
import { plural } from "../text/format.js";
import { visible } from "../text/visible.js";
import { Button } from "../ui/button.js";
import { confirm, Dialog } from "../ui/dialog.js";
import { Failure, Note } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { html, useState } from "../vendor/vendor.js";

/** How many dependent tasks the question before a drop names. */
const MAX_NAMED = 10;

/** @param {{task: Api.TaskReport, tasks: Api.TaskReport[]}} props */
export function DropButton({ task, tasks }) {
  const drop = async () => {
    const redone = dependents(task, tasks).filter((other) => other.status === "completed");
    const text = html`<div class="stack">
      <p class="review-wrap">The work of “${task.title}” is taken off the run's branch, and the other tasks land again.</p>
      ${
        redone.length > 0 &&
        html`<p>Agents do the tasks that depend on it again:</p>
          <ul class="review-bullets">
            ${redone.slice(0, MAX_NAMED).map((other) => html`<li>${other.title}</li>`)}
            ${redone.length > MAX_NAMED && html`<li>and ${redone.length - MAX_NAMED} more</li>`}
          </ul>`
      }
    </div>`;
    if (!(await confirm({ title: "Drop this task?", text, action: "Drop the task", danger: true }))) return;
    await call("task/drop", { taskId: task.taskId });
    toast("The task is dropped.", "good");
  };
  return html`<${Button} icon="x" needs="task/drop" aria-label="Drop ${task.title}" onClick=${drop}>Drop<//>`;
}

/** @param {{run: Api.Run}} props */
export function RebaseButton({ run }) {
  const ask = async () => {
    const text =
      "The run moves onto your checkout's present HEAD. Each task lands again and is checked again, and its agent " +
      "resolves its conflicts. Your checkout does not change.";
    if (!(await confirm({ title: "Rebase this run?", text, action: "Rebase the run" }))) return;
    await call("run/rebase", { runId: run.runId });
    toast("The run is being rebased.", "good");
  };
  return html`<${Button} icon="branch" needs="run/rebase" onClick=${ask}>Rebase<//>`;
}

/** @param {{report: Api.Report}} props */
export function ApplyButton({ report }) {
  const [isOpen, setOpen] = useState(false);
  const kind = report.run.applied ? undefined : "primary";
  return html`
    <${Button} kind=${kind} icon="check" needs="run/apply" onClick=${() => setOpen(true)}>Apply<//>
    ${isOpen && html`<${ApplyDialog} report=${report} onClose=${() => setOpen(false)} />`}
  `;
}

/** @param {{report: Api.Report, onClose: () => void}} props */
function ApplyDialog({ report, onClose }) {
  const { run } = report;
  const action = useAction();
  const [commits, setCommits] = useState(false);
  const [conflicts, setConflicts] = useState(/** @type {string[]} */ ([]));

  const apply = async () => {
    const applied = await call("run/apply", { runId: run.runId, commits });
    setConflicts(applied.conflicts);
    if (applied.conflicts.length > 0) return;
    toast(outcome(applied), "good");
    onClose();
  };
  /** @type {(value: boolean, label: string) => View} */
  const choice = (value, label) => html`<label class="check">
    <input type="radio" name="commits" checked=${commits === value} onChange=${() => setCommits(value)} />${label}
  </label>`;

  return html`<${Dialog} title="Apply this run?" onClose=${onClose}><div class="stack">
    <p class="review-wrap">
      The run's changes are merged into <code>${visible(run.cwd)}</code>. If they conflict with your files, nothing changes.
    </p>
    ${cautions(report).map((caution) => html`<${Note} tone="warn">${caution}<//>`)}
    <div class="stack" role="radiogroup" aria-label="How the changes arrive">
      ${choice(false, "As uncommitted changes")}
      ${choice(true, "As one commit for each task, on your branch")}
    </div>
    ${
      conflicts.length > 0 &&
      html`<div role="alert"><${Note} tone="bad">
        <p>Nothing was changed, because these files conflict:</p>
        <ul class="review-bullets">${conflicts.map((path) => html`<li><code>${visible(path)}</code></li>`)}</ul>
        <p>
          Commit your work and ${run.workflow ? html`merge <code>${run.branch}</code> with git` : "rebase the run"}, or
          change those files and apply again.
        </p>
      <//></div>`
    }
    <${Failure} error=${action.error} />
    <div class="row dialog-actions">
      <${Button} onClick=${onClose}>Go back<//>
      <${Button} kind="primary" busy=${action.busy} onClick=${() => void action.run(apply)}>Apply the changes<//>
    </div>
  </div><//>`;
}

/** @param {Api.Report} report */
function cautions({ run, uncheckedCommit }) {
  const found = [];
  if (run.status !== "completed") {
    const state = hasEnded(run) ? "did not complete" : "has not ended";
    found.push(`The run ${state}, so this is only a part of its work.`);
  } else if (run.verification === "needsReview") {
    found.push("The run needs review: the checks alone do not prove all of its work.");
  } else if (run.verification !== "passed") {
    found.push("The checks have not shown that all of this work is right.");
  }
  if (uncheckedCommit) found.push("The branch has moved since the run ended, and no check has run on it as it is.");
  return found;
}

/** @param {Api.Applied} applied */
function outcome({ paths, commits = [] }) {
  if (commits.length > 0) return `Added ${plural(commits.length, "commit")} to your branch.`;
  return paths.length > 0
    ? `Changed ${plural(paths.length, "file")} in your checkout.`
    : "Your checkout has it all already.";
}

/**
 * The tasks that depend on one, however far back.
 * @param {Api.TaskReport} task
 * @param {Api.TaskReport[]} tasks
 */
function dependents(task, tasks) {
  const found = new Set([task]);
  for (const { taskId } of found) {
    for (const other of tasks) if (other.dependsOn?.includes(taskId)) found.add(other);
  }
  return [...found].slice(1);
}
