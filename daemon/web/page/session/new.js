// The form that starts a session.

import { DEVICE_LIMITS, may } from "../daemon/access.js";
import { call, newKey } from "../daemon/connection.js";
import { useAction } from "../daemon/hooks.js";
import { projects } from "../daemon/overview.js";
import { go, href } from "../shell/routes.js";
import { Button } from "../ui/button.js";
import { Page } from "../ui/page.js";
import { ProjectField } from "../ui/project-field.js";
import { Failure, Note } from "../ui/states.js";
import { html, useMemo, useState } from "../vendor/vendor.js";
import { submitOnEnter } from "./composer.js";

/** @type {[Api.PermissionMode | "", string][]} */
const MODES = [
  ["", "As in the settings"],
  ["default", "Ask before changes"],
  ["acceptEdits", "Edit files without asking"],
  ["auto", "Edit and run in the sandbox"],
  ["plan", "Only read"],
];

/** @param {ScreenProps} props */
export function NewSessionScreen({ query }) {
  return html`<${Page} title="New session" back=${{ href: href("/sessions"), label: "Sessions" }}>
    ${may("session/create") ? html`<${Form} folder=${query.cwd} />` : html`<${Note} icon="lock">${DEVICE_LIMITS}<//>`}
  <//>`;
}

/** @param {{folder?: string}} props */
function Form({ folder }) {
  const [typedFolder, setFolder] = useState(folder);
  const [text, setText] = useState("");
  const [mode, setMode] = useState(/** @type {Api.PermissionMode | ""} */ (""));
  const [model, setModel] = useState("");
  const [worktree, setWorktree] = useState(false);
  const { busy, error, run } = useAction();

  const cwd = typedFolder ?? projects.value[0] ?? "";
  // Another try with the same choices goes on with the session that the first try made.
  const sessionKey = useMemo(newKey, [cwd, mode, model, worktree]);
  const promptKey = useMemo(newKey, [sessionKey, text]);

  const start = async () => {
    const choices = { permissionMode: mode || undefined, model: model.trim() || undefined, worktree };
    const { sessionId } = await call("session/create", { cwd: cwd.trim(), ...choices, idempotencyKey: sessionKey });
    await call("session/prompt", { sessionId, text, options: { attended: true }, idempotencyKey: promptKey });
    go(`/session/${sessionId}`, {}, { replace: true });
  };
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    run(start);
  };
  /** @param {(value: any) => void} set */
  const into = (set) => (/** @type {InputOf<HTMLInputElement>} */ event) => set(event.currentTarget.value);

  return html`<form class="card pad stack new-session" onSubmit=${submit}>
    <${ProjectField} value=${cwd} onInput=${setFolder} />
    <label class="field">
      <span>Prompt</span>
      <textarea
        required
        rows="5"
        placeholder="What should the agent do?"
        value=${text}
        onInput=${into(setText)}
        onKeyDown=${submitOnEnter}
      />
    </label>
    <div class="columns">
      <label class="field">
        <span>Mode</span>
        <select value=${mode} onChange=${into(setMode)}>
          ${MODES.map(([value, label]) => html`<option value=${value}>${label}</option>`)}
        </select>
      </label>
      <label class="field">
        <span>Model</span>
        <input placeholder="As in the settings" autocapitalize="off" value=${model} onInput=${into(setModel)} />
      </label>
    </div>
    <label class="check">
      <input type="checkbox" checked=${worktree} onChange=${() => setWorktree(!worktree)} />
      Work in a worktree, and leave my checkout alone until I apply it
    </label>
    <${Failure} error=${error} />
    <div class="row"><${Button} kind="primary" type="submit" icon="play" busy=${busy}>Start<//></div>
  </form>`;
}
