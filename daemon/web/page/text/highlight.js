// Colours source code. The highlighter's markup is read into tokens, and never given to the browser.

import { hljs, html } from "../vendor/vendor.js";
import { visible } from "./visible.js";

/** @typedef {{text: string, kind: string}} Token `kind` is a CSS class, or empty. */

/** Longer texts, and texts with a longer line, stay plain: some grammars take quadratic time. */
const MAX_CHARACTERS = 200_000;
const MAX_LINE = 2000;

/** @type {Record<string, string>} */
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

/**
 * The highlighter knows the usual endings of files as names of their languages.
 * @param {string} path
 */
export function languageOf(path) {
  const ending = path.slice(path.lastIndexOf(".") + 1).toLowerCase();
  return isKnown(ending) ? ending : undefined;
}

/**
 * @param {string} text
 * @param {string | undefined} language
 * @returns {Token[][]} The tokens of each line.
 */
export function highlightLines(text, language) {
  const plain = text.split("\n");
  if (!language || !isKnown(language) || text.length > MAX_CHARACTERS || plain.some((line) => line.length > MAX_LINE)) {
    return plain.map((line) => [{ text: line, kind: "" }]);
  }

  /** @type {Token[][]} */
  const lines = [[]];
  /** @type {string[]} */
  const open = [];
  const markup = hljs.highlight(text, { language, ignoreIllegals: true }).value;
  for (const [piece, kind] of markup.matchAll(/<span class="([^" ]*)[^"]*">|<\/span>|\n|[^<\n]+/g)) {
    if (kind !== undefined) open.push(kind);
    else if (piece === "</span>") open.pop();
    else if (piece === "\n") lines.push([]);
    else
      lines.at(-1)?.push({ text: piece.replace(/&[#\w]+;/g, (entity) => ENTITIES[entity]), kind: open.at(-1) ?? "" });
  }
  // A fault in a grammar must never change what a person reads.
  const isIntact = (/** @type {number} */ index) => lines[index]?.map((token) => token.text).join("") === plain[index];
  return plain.map((line, index) => (isIntact(index) ? lines[index] : [{ text: line, kind: "" }]));
}

/**
 * @param {Token[]} line
 * @returns {Children}
 */
export function tokens(line) {
  return line.map(({ text, kind }) => (kind ? html`<span class=${kind}>${visible(text)}</span>` : visible(text)));
}

/** @param {{text: string, language?: string}} props */
export function Code({ text, language }) {
  const lines = highlightLines(text, language);
  return html`<pre class="code">${lines.map((line, index) => [index > 0 && "\n", tokens(line)])}</pre>`;
}

/** @param {string} language */
function isKnown(language) {
  return hljs.getLanguage(language) !== undefined;
}
