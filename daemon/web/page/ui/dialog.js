// Modal dialogs. The browser's own element holds the focus, closes on Escape, and gives the focus back.

import { html, signal, useId, useLayoutEffect, useRef } from "../vendor/vendor.js";
import { Button } from "./button.js";

/** @typedef {{title: string, text: Children, action: string, danger?: boolean}} Question */

const asked = signal(/** @type {(Question & {answer: (yes: boolean) => void}) | undefined} */ (undefined));

/** @param {{title: string, onClose: () => void, wide?: boolean, children?: Children}} props */
export function Dialog({ title, onClose, wide, children }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const titleId = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);

  return html`<dialog
    class="dialog ${wide ? "wide" : ""}"
    ref=${element}
    aria-labelledby=${titleId}
    onCancel=${onClose}
  >
    <div class="dialog-head">
      <h2 id=${titleId} class="grow">${title}</h2>
      <${Button} kind="quiet" icon="x" aria-label="Close" onClick=${onClose} />
    </div>
    ${children}
  </dialog>`;
}

/**
 * @param {Question} question
 * @returns {Promise<boolean>}
 */
export function confirm(question) {
  asked.value?.answer(false);
  return new Promise((resolve) => {
    const answer = (/** @type {boolean} */ yes) => {
      asked.value = undefined;
      resolve(yes);
    };
    asked.value = { ...question, answer };
  });
}

/** Shows the question that `confirm` has asked. */
export function Confirmation() {
  if (!asked.value) return null;
  const { title, text, action, danger, answer } = asked.value;
  return html`<${Dialog} title=${title} onClose=${() => answer(false)}>
    <div>${text}</div>
    <div class="row dialog-actions">
      <${Button} onClick=${() => answer(false)}>Go back<//>
      <${Button} kind=${danger ? "danger" : "primary"} onClick=${() => answer(true)}>${action}<//>
    </div>
  <//>`;
}
