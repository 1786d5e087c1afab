// The form that changes a task of a plan, or adds one.

import { call, newKey } from "../daemon/connection.js";
import { useAction, useLoad } from "../daemon/hooks.js";
import { Button } from "../ui/button.js";
import { Dialog } from "../ui/dialog.js";
import { Failure, Loaded } from "../ui/states.js";
import { html, useState } from "../vendor/vendor.js";

/**
 * @typedef {{cwd: string, planId?: string, taskId?: string, tasks: Api.Task[], onClose: () => void}} EditorProps
 * @typedef {{title: string, prompt: string, verify: string, dependsOn: string[]}} Fields
 */

/** @param {EditorProps} props Without `taskId`, a task is added. */
export function TaskEditor(props) {
  const { taskId, onClose } = props;
  const load = useLoad(async () => {
    /** @type {Partial<Fields>} */
    const { title = "", prompt = "", verify = "", dependsOn = [] } = taskId ? await call("task/get", { taskId }) : {};
    return { title, prompt, verify, dependsOn };
  }, []);
  return html`<${Dialog} title=${taskId ? "Edit the task" : "Add a task"} onClose=${onClose} wide>
    <${Loaded} of=${load}>${(/** @type {Fields} */ saved) => html`<${Form} ...${props} saved=${saved} />`}<//>
  <//>`;
}

/** @param {EditorProps & {saved: Fields}} props */
function Form({ cwd, planId, taskId, tasks, saved, onClose }) {
  const [changes, setChanges] = useState(/** @type {Partial<Fields>} */ ({}));
  const [idempotencyKey] = useState(newKey);
  const { busy, error, run } = useAction();
  const fields = { ...saved, ...changes };

  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    run(async () => {
      // Only what was changed is sent. A model's check that is sent back would count as the user's, and never ask.
      const verify = fields.verify === saved.verify ? undefined : fields.verify;
      if (taskId) await call("task/update", { cwd, taskId, ...changes, verify });
      else await call("task/create", { cwd, planId, ...fields, idempotencyKey });
      onClose();
    });
  };
  const bind = (/** @type {"title" | "prompt" | "verify"} */ name) => ({
    value: fields[name],
    onInput: (/** @type {InputOf<HTMLInputElement>} */ event) =>
      setChanges({ ...changes, [name]: event.currentTarget.value }),
  });
  /** @type {(id: string) => void} */
  const toggle = (id) => {
    const { dependsOn } = fields;
    setChanges({
      ...changes,
      dependsOn: dependsOn.includes(id) ? dependsOn.filter((other) => other !== id) : [...dependsOn, id],
    });
  };
  const others = tasks.filter((task) => task.taskId !== taskId);

  return html`<form class="stack" onSubmit=${submit}>
    <label class="field"><span>Title</span><input required ...${bind("title")} /></label>
    <label class="field"><span>Prompt</span><textarea rows="7" ...${bind("prompt")} /></label>
    <label class="field">
      <span>Check</span>
      <textarea
        class="mono"
        rows="1"
        placeholder="A command that fails now, and passes once the task is done"
        autocapitalize="off"
        spellcheck=${false}
        ...${bind("verify")}
      />
    </label>
    ${
      others.length > 0 &&
      html`<fieldset class="plan-needs">
        <legend>Depends on</legend>
        ${others.map(
          (task) => html`<label class="check">
            <input type="checkbox" checked=${fields.dependsOn.includes(task.taskId)} onChange=${() => toggle(task.taskId)} />
            <span class="review-wrap">${task.title}</span>
          </label>`,
        )}
      </fieldset>`
    }
    <${Failure} error=${error} />
    <div class="row dialog-actions">
      <${Button} onClick=${onClose}>Go back<//>
      <${Button} kind="primary" type="submit" needs="task/update" busy=${busy}>Save the task<//>
    </div>
  </form>`;
}
