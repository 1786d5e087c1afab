// What is shown while content loads, when there is none, and when it failed.

import { message } from "../text/message.js";
import { html } from "../vendor/vendor.js";
import { Button } from "./button.js";
import { Icon } from "./icon.js";

export function Loading() {
  return html`<div class="loading" role="status"><i class="spinner" />Loading…</div>`;
}

/** @param {{icon?: string, title: string, children?: Children}} props */
export function Empty({ icon = "inbox", title, children }) {
  return html`<div class="empty">
    <span class="empty-icon"><${Icon} name=${icon} /></span>
    <strong>${title}</strong>
    ${children && html`<div class="muted">${children}</div>`}
  </div>`;
}

/** @param {{error?: Error, retry?: () => unknown}} props */
export function Failure({ error, retry }) {
  if (!error) return null;
  return html`<div class="note tone-bad" role="alert">
    <${Icon} name="alert" />
    <div class="grow verbatim">${message(error.message)}</div>
    ${retry && html`<${Button} icon="retry" onClick=${retry}>Try again<//>`}
  </div>`;
}

/**
 * Shows a loaded value. If a reload has failed, the failure stands above the old value.
 * @template Value
 * @param {{of: import("../daemon/hooks.js").Load<Value>, children: (value: Value) => Children}} props
 */
export function Loaded({ of: { value, error, reload }, children }) {
  return html`
    <${Failure} error=${error} retry=${reload} />
    ${value !== undefined ? children(value) : !error && html`<${Loading} />`}
  `;
}

/** @param {{tone?: Tone, icon?: string, children?: Children}} props */
export function Note({ tone = "neutral", icon, children }) {
  const usual = { good: "check", warn: "alert", bad: "alert", neutral: "info", accent: "info" }[tone];
  return html`<div class="note tone-${tone}">
    <${Icon} name=${icon ?? usual} /><div class="grow">${children}</div>
  </div>`;
}
