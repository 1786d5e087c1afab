// Short messages about what an action did.

import { html, signal, useLayoutEffect, useRef } from "../vendor/vendor.js";
import { Icon } from "./icon.js";

const SHOWN_MS = 6000;
const MAX_SHOWN = 3;

/** @typedef {{text: string, tone: Tone}} Toast */

const toasts = signal(/** @type {Toast[]} */ ([]));

/**
 * A failure stays until it is dismissed.
 * @param {string} text
 * @param {Tone} [tone]
 */
export function toast(text, tone = "neutral") {
  const added = { text, tone };
  toasts.value = [...toasts.value.filter((old) => old.text !== text), added].slice(-MAX_SHOWN);
  if (tone !== "bad") setTimeout(() => dismiss(added), SHOWN_MS);
}

export function Toasts() {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  // Only the popover that was shown last lies above an open dialog.
  useLayoutEffect(() => {
    box.current?.togglePopover(false);
    box.current?.togglePopover(true);
  }, [toasts.value]);

  return html`<div class="toasts" popover="manual" ref=${box}>
    ${toasts.value.map(
      (shown) => html`<div class="toast tone-${shown.tone}" role="alert" key=${shown.text}>
        <span class="grow verbatim">${shown.text}</span>
        <button class="button quiet" type="button" aria-label="Dismiss" onClick=${() => dismiss(shown)}>
          <${Icon} name="x" />
        </button>
      </div>`,
    )}
  </div>`;
}

/** @param {Toast} shown */
function dismiss(shown) {
  toasts.value = toasts.value.filter((other) => other !== shown);
}
