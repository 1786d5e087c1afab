// Asks for a project's folder, and suggests those in which work was done.

import { projects } from "../daemon/overview.js";
import { html, useId } from "../vendor/vendor.js";

/** @param {{value: string, onInput: (folder: string) => void}} props */
export function ProjectField({ value, onInput }) {
  const listId = useId();
  return html`<label class="field">
    <span>Project folder</span>
    <input
      class="mono"
      required
      list=${listId}
      placeholder="/path/to/project"
      autocapitalize="off"
      spellcheck=${false}
      value=${value}
      onInput=${(/** @type {InputOf<HTMLInputElement>} */ event) => onInput(event.currentTarget.value)}
    />
    <datalist id=${listId}>${projects.value.map((folder) => html`<option value=${folder} />`)}</datalist>
  </label>`;
}
