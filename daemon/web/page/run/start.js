// Says what a run would do, takes its options, and starts it.

import { call, newKey } from "../daemon/connection.js";
import { useAction, useLoad } from "../daemon/hooks.js";
import { go } from "../shell/routes.js";
import { plural, sentence } from "../text/format.js";
import { message } from "../text/message.js";
import { Button } from "../ui/button.js";
import { Dialog } from "../ui/dialog.js";
import { Failure, Loaded, Note } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { html, useState } from "../vendor/vendor.js";

/** @param {{cwd: string, taskIds: string[], onClose: () => void}} props No `taskIds` means all that are pending. */
export function StartDialog({ cwd, taskIds, onClose }) {
  const load = useLoad(() => call("run/preview", { cwd, taskIds }), []);
  const [idempotencyKey] = useState(newKey);
  const { busy, error, run } = useAction();

  /** @type {(event: SubmitEvent, preview: Api.Prospect) => void} */
  const submit = (event, preview) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    const number = (/** @type {string} */ name) => (form.get(name) ? Number(form.get(name)) : undefined);
    run(async () => {
      const { runId, warnings = [] } = await call("task/run", {
        cwd,
        taskIds: preview.tasks.map((task) => task.taskId),
        parallel: number("parallel"),
        maxCost: number("maxCost"),
        review: form.has("review"),
        idempotencyKey,
      });
      for (const warning of warnings) if (!preview.warnings.includes(warning)) toast(sentence(warning), "warn");
      go(`/run/${runId}`);
    });
  };

  return html`<${Dialog} title="Start a run" onClose=${onClose}>
    <${Loaded} of=${load}>
      ${(/** @type {Api.Prospect} */ preview) => html`<form
        class="stack"
        onSubmit=${(/** @type {SubmitEvent} */ event) => submit(event, preview)}
      >
        <p>Agents do ${plural(preview.tasks.length, "task")}. In a git project their work lands on a new branch.</p>
        ${preview.warnings.map((warning) => html`<${Note} tone="warn">${message(warning)}<//>`)}
        <div class="plan-options">
          <label class="field">
            <span>Tasks at a time</span>
            <input name="parallel" type="number" min="1" placeholder="As in the settings" />
          </label>
          <label class="field">
            <span>Budget in US dollars</span>
            <input name="maxCost" type="number" min="0" step="any" placeholder="As in the settings" />
          </label>
        </div>
        <label class="check"><input name="review" type="checkbox" />Have the verifier read each diff before it lands</label>
        ${busy && preview.trial && html`<p class="muted" role="status">Trying the project's set-up and check first…</p>`}
        <${Failure} error=${error} />
        <div class="row dialog-actions">
          <${Button} onClick=${onClose}>Go back<//>
          <${Button} kind="primary" type="submit" icon="play" busy=${busy}>Start the run<//>
        </div>
      </form>`}
    <//>
  <//>`;
}
