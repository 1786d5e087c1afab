// Shows what an undo or a redo would do to the files, and does it.

import { call } from "../daemon/connection.js";
import { useAction, useLoad } from "../daemon/hooks.js";
import { plural } from "../text/format.js";
import { visible } from "../text/visible.js";
import { Button } from "../ui/button.js";
import { Dialog } from "../ui/dialog.js";
import { Failure, Loaded, Note } from "../ui/states.js";
import { html } from "../vendor/vendor.js";
import { Changes } from "./call.js";

/** @param {{sessionId: string, method: "session/undo" | "session/redo", onClose: () => void}} props */
export function UndoDialog({ sessionId, method, onClose }) {
  const isUndo = method === "session/undo";
  const preview = useLoad(() => call(method, { sessionId, preview: true }), [method]);
  const { busy, error, run } = useAction();

  /** @param {Api.Restored} restored */
  const draw = ({ diff, turnIds, conflicts = [] }) => {
    const force = isUndo && conflicts.length > 0;
    const restore = async () => {
      // Naming the turn keeps a turn that has ended since the preview from being undone in its place.
      await (isUndo ? call("session/undo", { sessionId, turnId: turnIds[0], force }) : call(method, { sessionId }));
      onClose();
    };
    return html`<div class="stack">
      <${Paths} title="These files have changed since, and those changes would be overwritten:" paths=${conflicts} />
      <${Paths} title="These files stay as they are, because no copy of them was kept:" paths=${diff.uncovered} />
      <${Paths} title="Someone else may have changed these files too:" paths=${diff.doubtful} />
      ${diff.gaps?.map((gap) => html`<${Note} tone="warn">${gap}<//>`)}
      <p class="muted">
        This changes ${plural(diff.changes.length, "file")}.${isUndo && " Redo brings the changes back."}
      </p>
      <${Changes} changes=${diff.changes} />
      <${Failure} error=${error} />
      <div class="row dialog-actions">
        <${Button} onClick=${onClose}>Go back<//>
        <${Button} kind=${force ? "danger" : "primary"} busy=${busy} onClick=${() => run(restore)}>
          ${force ? "Overwrite and undo" : isUndo ? "Undo the turn" : "Redo the turn"}
        <//>
      </div>
    </div>`;
  };

  const title = isUndo ? "Undo the last turn that changed files" : "Redo what was undone";
  return html`<${Dialog} title=${title} onClose=${onClose} wide><${Loaded} of=${preview}>${draw}<//><//>`;
}

/** @param {{title: string, paths?: string[]}} props */
function Paths({ title, paths = [] }) {
  if (paths.length === 0) return null;
  return html`<${Note} tone="warn">${title}${paths.map((path) => html`<div class="mono">${visible(path)}</div>`)}<//>`;
}
