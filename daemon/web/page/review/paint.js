// Colours the lines of a diff, and marks the words that changed. A line is painted only when it is drawn.

import { highlightLines, languageOf } from "../text/highlight.js";
import { diffWordsWithSpace } from "../vendor/vendor.js";

/**
 * @typedef {import("./parse.js").Line} Line
 * @typedef {import("../text/highlight.js").Token} Token
 */

/** A hunk is highlighted in parts of this many lines, so a huge one costs no more than what is shown of it. */
const PART_LINES = 1000;
/** The comparison of two lines gives up after this many differing words. */
const MAX_WORD_EDITS = 200;
/** Lines that share less than this are different lines, in which marks would only be noise. */
const MIN_SHARED = 0.35;
/** Of longer lines, only the part between their common start and end is marked. */
const MAX_COMPARED = 2000;

/** @type {WeakMap<Line, Token[]>} */
const coloured = new WeakMap();

/**
 * @param {Line} line
 * @returns {Token[]}
 */
export function paint(line) {
  if (!coloured.has(line)) colourPart(line);
  return withMarks(coloured.get(line) ?? [], changedRanges(line));
}

/**
 * Highlights each side as one text, so that a string or a comment may span lines.
 * @param {Line} line
 */
function colourPart(line) {
  const { lines, path } = line.hunk;
  const start = Math.floor(lines.indexOf(line) / PART_LINES) * PART_LINES;
  const part = lines.slice(start, start + PART_LINES);
  for (const side of ["removed", "added"]) {
    const rows = part.filter((row) => row.kind === side || row.kind === "same");
    const tokens = highlightLines(rows.map((row) => row.text).join("\n"), languageOf(path));
    for (const [index, row] of rows.entries()) coloured.set(row, tokens[index]);
  }
}

/**
 * The parts of a line that its partner lacks, each as its start and its end.
 * @param {Line} line
 * @returns {[number, number][]}
 */
function changedRanges(line) {
  const { text, partner, kind } = line;
  if (!partner) return [];
  if (Math.max(text.length, partner.text.length) > MAX_COMPARED) return [middle(text, partner.text)];

  const [before, after] = kind === "removed" ? [text, partner.text] : [partner.text, text];
  /** @type {[number, number][]} */
  const ranges = [];
  let offset = 0;
  let shared = 0;
  for (const part of diffWordsWithSpace(before, after, { maxEditLength: MAX_WORD_EDITS }) ?? []) {
    if (kind === "removed" ? part.added : part.removed) continue;
    const end = offset + part.value.length;
    const last = ranges.at(-1);
    if (!part.added && !part.removed) shared += part.value.trim().length;
    else if (last && text.slice(last[1], offset).trim() === "") last[1] = end;
    else ranges.push([offset, end]);
    offset = end;
  }
  return shared >= MIN_SHARED * Math.min(before.trim().length, after.trim().length) ? ranges : [];
}

/**
 * @param {string} text
 * @param {string} other
 * @returns {[number, number]}
 */
function middle(text, other) {
  const shorter = Math.min(text.length, other.length);
  let start = 0;
  while (start < shorter && text[start] === other[start]) start++;
  let end = 0;
  while (start + end < shorter && text.at(-1 - end) === other.at(-1 - end)) end++;
  // A mark must not part the two halves of one character.
  const isSecondHalf = (/** @type {number} */ index) => /[\uDC00-\uDFFF]/.test(text[index] ?? "");
  const stop = text.length - end;
  return [isSecondHalf(start) ? start - 1 : start, isSecondHalf(stop) ? stop + 1 : stop];
}

/**
 * Splits tokens where a range starts or ends, and adds the mark's class to those inside.
 * @param {Token[]} tokens
 * @param {[number, number][]} ranges
 */
function withMarks(tokens, ranges) {
  if (ranges.length === 0) return tokens;
  const edges = ranges.flat();
  /** @type {Token[]} */
  const marked = [];
  let offset = 0;
  for (const { text, kind } of tokens) {
    const end = offset + text.length;
    let from = offset;
    for (const to of [...edges.filter((edge) => edge > offset && edge < end), end]) {
      const isChanged = ranges.some(([start, stop]) => start <= from && from < stop);
      marked.push({ text: text.slice(from - offset, to - offset), kind: isChanged ? `${kind} diff-word` : kind });
      from = to;
    }
    offset = end;
  }
  return marked;
}
