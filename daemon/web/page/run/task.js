// One task of a run in full: what it was asked, its attempts, and what its checks said.

import { call } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { useFirst } from "../review/first.js";
import { Flags, Output, Step } from "../review/proof.js";
import { href } from "../shell/routes.js";
import { duration, words } from "../text/format.js";
import { Markdown } from "../text/markdown.js";
import { message } from "../text/message.js";
import { visible } from "../text/visible.js";
import { Badge, Status } from "../ui/badge.js";
import { Button } from "../ui/button.js";
import { confirm, Dialog } from "../ui/dialog.js";
import { Loaded, Note } from "../ui/states.js";
import { Ago } from "../ui/time.js";
import { html, useEffect } from "../vendor/vendor.js";
import { Standing } from "./look.js";

const RETRIABLE = ["failed", "blocked", "cancelled", "skipped"];
const CANCELLABLE = ["pending", "in_progress", "blocked"];
const FIRST_RESULTS = 5;

/** @param {{task: Api.Task, tasks: Api.Task[], standing: string, runId: string, onClose: () => void}} props */
export function TaskDialog({ task, tasks, standing, runId, onClose }) {
  const { taskId, status, waiting, reason } = task;
  const load = useLoad(() => call("task/get", { taskId }), [taskId]);
  useEffect(load.reload, [task.updatedAt, standing]);
  const needs = tasks.filter((other) => task.dependsOn?.includes(other.taskId));

  const cancel = async () => {
    const text = "Its agent is stopped, and the tasks that depend on it are blocked.";
    if (!(await confirm({ title: "Cancel this task?", text, action: "Cancel the task", danger: true }))) return;
    await call("task/update", { taskId, status: "cancelled" });
  };
  return html`<${Dialog} title=${task.title} onClose=${onClose} wide><div class="stack">
    <div class="row">
      <${Standing} value=${standing} />
      ${task.name && html`<${Badge}>${task.name}<//>`}
      ${task.kind !== "agent" && html`<${Badge}>${task.kind}<//>`}
    </div>
    ${(waiting ?? reason) && html`<${Note} tone=${status === "failed" ? "bad" : "warn"}><span class="verbatim">${message(waiting ?? reason ?? "")}</span><//>`}
    <${Flags} flags=${task.flags} />
    ${
      needs.length > 0 &&
      html`<h3>Depends on</h3>
        <ul class="review-bullets">
          ${needs.map((need) => html`<li><a href=${href(`/run/${runId}`, { task: need.taskId })}>${need.title}</a></li>`)}
        </ul>`
    }
    <${Loaded} of=${load}>${(/** @type {Api.TaskDetail} */ detail) => html`<${Details} task=${detail} />`}<//>
    <div class="row dialog-actions">
      ${CANCELLABLE.includes(status) && html`<${Button} icon="stop" needs="task/update" onClick=${cancel}>Cancel task<//>`}
      ${
        RETRIABLE.includes(status) &&
        !task.blockedBy &&
        html`<${Button} icon="retry" needs="task/retry" onClick=${() => call("task/retry", { taskId })}>Retry task<//>`
      }
      ${task.commit && html`<a class="button primary" href=${href(`/run/${runId}/review`, { task: taskId })}>Review its changes</a>`}
    </div>
  </div><//>`;
}

/** @param {{task: Api.TaskDetail}} props */
function Details({ task }) {
  const { prompt, verify, attempts, evidence, output } = task;
  const [results, more] = useFirst(evidence.toReversed(), FIRST_RESULTS, "result");
  const answer =
    typeof output === "string"
      ? html`<${Markdown} text=${output} />`
      : html`<pre class="code">${JSON.stringify(output, null, 2)}</pre>`;
  return html`
    ${prompt && html`<h3>Prompt</h3><${Markdown} text=${prompt} />`}
    ${verify && html`<h3>Check</h3><pre class="code">${visible(verify)}</pre>`}
    ${
      attempts.length > 0 &&
      html`<h3>Attempts</h3>
        <ol class="run-attempts">
          ${attempts.map(
            ({ outcome, cause, reason, startedAt, finishedAt, sessionId, kept }) => html`<li>
              <div class="row">
                <${Status} value=${outcome ?? "running"} />
                <span class="grow muted">
                  <${Ago} time=${startedAt} />
                  ${finishedAt && ` · ${duration(Date.parse(finishedAt) - Date.parse(startedAt))}`}
                  ${cause && ` · ${words(cause)}`}
                </span>
                <a href=${href(`/session/${sessionId}`)}>Transcript</a>
              </div>
              ${reason && reason !== task.reason && html`<p class="small verbatim">${message(reason)}</p>`}
              ${kept && html`<p class="small">Its work is kept in <code>${visible(kept.path)}</code>.</p>`}
            </li>`,
          )}
        </ol>`
    }
    ${
      results.length > 0 &&
      html`<h3>What its checks said, the latest first</h3>
        <ul class="proof-checks">
          ${results.map(
            ({ check, spec }) => html`<li>
              <code class="proof-command">${visible(spec?.command ?? check.name)}</code>
              <div class="proof-steps"><${Step} verdict=${check.verdict}>${check.verdict === "pass" ? "passed" : "failed"}<//></div>
              <${Output} text=${check.output} />
            </li>`,
          )}
        </ul>
        ${more}`
    }
    ${output && html`<h3>Result</h3>${answer}`}
  `;
}
