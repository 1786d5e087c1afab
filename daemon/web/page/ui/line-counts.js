// How many lines a change adds and removes.

import { html } from "../vendor/vendor.js";

/** @param {{added?: number, removed?: number}} props */
export function LineCounts({ added = 0, removed = 0 }) {
  return html`<span class="line-counts">
    <span class="added">+${added}</span> <span class="removed">−${removed}</span>
  </span>`;
}
