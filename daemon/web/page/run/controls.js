// The buttons that steer a run: pause, resume, retry and cancel.

import { call } from "../daemon/connection.js";
import { useAction } from "../daemon/hooks.js";
import { dollars, plural } from "../text/format.js";
import { Button } from "../ui/button.js";
import { confirm, Dialog } from "../ui/dialog.js";
import { Failure } from "../ui/states.js";
import { html, useState } from "../vendor/vendor.js";

/** @param {{run: Api.Run, isHeld: boolean, onChange: () => void}} props `isHeld` if an attempt waits, and asks nobody. */
export function RunControls({ run, isHeld, onChange }) {
  const [isBudgeting, setBudgeting] = useState(false);
  const { runId, status } = run;
  const failed = run.counts.failed ?? 0;
  const isOpen = status === "running" || status === "paused";
  const isStopped = status === "failed" || (status === "cancelled" && run.workflow !== undefined);
  const canResume =
    status === "paused" || (status === "running" && (isHeld || run.outage)) || (isStopped && failed === 0);

  const act = (/** @type {"run/pause" | "run/resume" | "run/retry" | "run/cancel"} */ method) => async () => {
    await call(method, { runId });
    onChange();
  };
  const cancel = async () => {
    const text =
      "The work under way is stopped. What has landed stays on the branch, and the other tasks are pending again.";
    if (await confirm({ title: "Cancel this run?", text, action: "Cancel the run", danger: true }))
      await act("run/cancel")();
  };

  return html`
    ${canResume && html`<${Button} kind="primary" icon="play" needs="run/resume" onClick=${act("run/resume")}>Resume<//>`}
    ${canResume && isOpen && html`<${Button} needs="run/resume" onClick=${() => setBudgeting(true)}>New budget<//>`}
    ${status === "running" && html`<${Button} icon="pause" needs="run/pause" onClick=${act("run/pause")}>Pause<//>`}
    ${
      failed > 0 &&
      (isOpen || isStopped) &&
      html`<${Button} icon="retry" needs="run/retry" onClick=${act("run/retry")}>Retry ${plural(failed, "task")}<//>`
    }
    ${isOpen && html`<${Button} icon="stop" needs="run/cancel" onClick=${cancel}>Cancel<//>`}
    ${isBudgeting && html`<${BudgetDialog} run=${run} onClose=${() => setBudgeting(false)} />`}
  `;
}

/** @param {{run: Api.Run, onClose: () => void}} props */
function BudgetDialog({ run, onClose }) {
  const action = useAction();
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    const maxCost = Number(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("maxCost"));
    action.run(async () => {
      await call("run/resume", { runId: run.runId, maxCost });
      onClose();
    });
  };
  return html`<${Dialog} title="Resume with a new budget" onClose=${onClose}>
    <form class="stack" onSubmit=${submit}>
      <p class="muted">
        The budget is for the whole run${run.usage?.cost !== undefined && `, which has spent ${dollars(run.usage.cost)}`}.
      </p>
      <label class="field">
        <span>Budget in US dollars</span>
        <input name="maxCost" type="number" min="0" step="any" required autofocus />
      </label>
      <${Failure} error=${action.error} />
      <div class="row dialog-actions">
        <${Button} onClick=${onClose}>Go back<//>
        <${Button} kind="primary" type="submit" busy=${action.busy}>Resume the run<//>
      </div>
    </form>
  <//>`;
}
