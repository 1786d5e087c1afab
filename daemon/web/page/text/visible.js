// Shows text on which a person decides, so that no character in it goes unseen.

import { html } from "../vendor/vendor.js";

/**
 * Controls, characters that reorder text or are drawn as nothing, and all that pass for a space or a line
 * break. The two selectors of an emoji's form are too common and too harmless to count.
 */
const UNSEEN = /((?:(?![\t\n ]|\uFE0E|\uFE0F)[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\uFFFC])+)/u;

/**
 * @param {string} text
 * @returns {Children}
 */
export function visible(text) {
  if (!UNSEEN.test(text)) return text;
  const parts = text.split(UNSEEN);
  return parts.map((part, index) =>
    index % 2 ? html`<span class="unseen">${[...part].map(name).join("")}</span>` : part,
  );
}

/**
 * A command's output as a terminal would leave it: with no colour codes, and the last state of a progress bar.
 * @param {string} output
 */
export function asPrinted(output) {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: These are what it removes.
  const lines = output.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

/** @param {string} character */
function name(character) {
  const code = character.codePointAt(0) ?? 0;
  // Unicode has a picture of each of the first 32 controls.
  return code < 0x20 ? String.fromCodePoint(0x2400 + code) : `<U+${code.toString(16).toUpperCase().padStart(4, "0")}>`;
}
