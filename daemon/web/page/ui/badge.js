// A status as a word in its colour.

import { words } from "../text/format.js";
import { html } from "../vendor/vendor.js";

/** @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["completed", "passed", "pass", "ok", "applied"]],
  ["accent", ["running", "in_progress"]],
  ["warn", ["waiting", "paused", "blocked", "cancelling", "needsReview", "partial", "denied", "interrupted"]],
  ["bad", ["failed", "fail", "error"]],
];

/** @param {{tone?: Tone, title?: string, children?: Children}} props */
export function Badge({ tone = "neutral", title, children }) {
  return html`<span class="badge tone-${tone}" title=${title}>${children}</span>`;
}

/** @param {{value: string}} props Any status, verification or verdict of the protocol. */
export function Status({ value }) {
  return html`<${Badge} tone=${toneOf(value)}>${words(value)}<//>`;
}

/**
 * @param {string} value
 * @returns {Tone}
 */
export function toneOf(value) {
  return TONES.find(([, values]) => values.includes(value))?.[0] ?? "neutral";
}
