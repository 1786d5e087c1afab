// A message of the daemon's, which puts commands and names in backticks.

import { html } from "../vendor/vendor.js";
import { sentence } from "./format.js";
import { visible } from "./visible.js";

/**
 * @param {string} text
 * @returns {Children}
 */
export function message(text) {
  const parts = sentence(text).split(/(?<![^\s(])`([^`\n]+)`(?![^\s.,:;)])/);
  return parts.map((part, index) => (index % 2 ? html`<code>${visible(part)}</code>` : visible(part)));
}
