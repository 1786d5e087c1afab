// Draws a diff, unified or side by side. Long lines wrap, and what is not drawn yet waits behind a button that says so.

import { plural } from "../text/format.js";
import { tokens } from "../text/highlight.js";
import { visible } from "../text/visible.js";
import { Button } from "../ui/button.js";
import { html, useMemo, useState } from "../vendor/vendor.js";
import { paint } from "./paint.js";
import { isLine, parseDiff, sideBySide } from "./parse.js";

/**
 * @typedef {import("./parse.js").Line} Line
 * @typedef {import("./parse.js").Row} Row
 * @typedef {"before" | "after"} Side
 *
 * @typedef {object} Annotator What lets a reader comment on lines.
 * @property {(line: Line) => void} onPick
 * @property {(line: Line) => Children} below
 */

/** How many rows are drawn at first. Each press of the button doubles the number. */
const FIRST_ROWS = 500;
/** Of a line that is twice as long, only this many characters are drawn at first. */
const FIRST_CHARACTERS = 2000;
const SIGNS = { added: "+", removed: "−", same: "" };

/**
 * @param {{text: string, path?: string, layout?: string, whole?: boolean}} props With `path`, the file is named
 *   elsewhere. With `whole`, nothing waits behind a button.
 */
export function Diff({ text, path, layout, whole }) {
  return useMemo(
    () => html`<${DiffRows} rows=${parseDiff(text, path)} layout=${layout} whole=${whole} />`,
    [text, path, layout, whole],
  );
}

/** @param {{rows: Row[], layout?: string, whole?: boolean, annotator?: Annotator}} props */
export function DiffRows({ rows, layout, whole, annotator }) {
  const [limit, setLimit] = useState(FIRST_ROWS);
  const isSplit = layout === "split";
  const all = useMemo(() => (isSplit ? sideBySide(rows) : rows.map((row) => [row])), [rows, isSplit]);
  const drawn = useMemo(() => (whole ? all : all.slice(0, limit)), [all, limit, whole]);
  const canPick = annotator !== undefined;

  // The lines are drawn once, and only the comments between them change.
  const views = useMemo(() => {
    const lines = rows.filter(isLine);
    const hasEnding = (/** @type {string} */ ending) => lines.some((line) => line.ending === ending);
    const look = { isSplit, whole, canPick, marksCrlf: hasEnding("crlf") && hasEnding("lf"), first: lines[0] };
    return drawn.map((row, index) => drawRow(row, index, look));
  }, [drawn, canPick]);

  /** @param {MouseEvent} event */
  const pick = (event) => {
    const place = /** @type {HTMLElement} */ (event.target).closest("[data-row]");
    if (!(place instanceof HTMLElement)) return;
    const line = drawn[Number(place.dataset.row)][Number(place.dataset.column)];
    if (line && isLine(line)) annotator?.onPick(line);
  };

  const children = views.flatMap((view, index) => {
    if (!annotator) return [view];
    const lines = [...new Set(drawn[index])].filter((row) => row !== undefined).filter(isLine);
    const below = lines.map(annotator.below).filter(Boolean);
    return below.length > 0 ? [view, html`<div class="diff-below" key="below ${index}">${below}</div>`] : [view];
  });
  const rest = all.length - drawn.length;
  const last = rows.findLast(isLine);
  const digits = String(Math.max(last?.before ?? 0, last?.after ?? 0)).length;
  return html`<div
    class="diff ${isSplit ? "diff-split" : "diff-unified"}"
    style=${{ "--digits": String(Math.max(digits, 3)) }}
    onClick=${canPick ? pick : undefined}
    onKeyDown=${canPick ? moveFocus : undefined}
  >
    ${children}
    ${
      rest > 0 &&
      html`<div class="diff-more">
        <${Button} onClick=${() => setLimit(2 * limit)}>Show ${plural(Math.min(rest, limit), "more line")}<//>
        <span>${plural(rest, "line")} not shown yet</span>
      </div>`
    }
  </div>`;
}

/**
 * A comment on a removed line counts in the old version, and any other in the new.
 * @param {Line} line
 * @returns {{side: Side, number: number}}
 */
export function placeOf(line) {
  return line.after === undefined
    ? { side: "before", number: line.before ?? 0 }
    : { side: "after", number: line.after };
}

/** @typedef {{isSplit: boolean, whole?: boolean, canPick: boolean, marksCrlf: boolean, first?: Line}} Look */

/**
 * @param {(Row | undefined)[]} cells
 * @param {number} index
 * @param {Look} look
 */
function drawRow(cells, index, look) {
  const [first] = cells;
  if (first && !isLine(first)) return html`<div class="diff-${first.kind}" key=${index}>${visible(first.text)}</div>`;
  const lines = /** @type {(Line | undefined)[]} */ (cells);
  return html`<div class="diff-row" key=${index}>${lines.map((line, column) => drawLine(line, index, column, look))}</div>`;
}

/**
 * @param {Line | undefined} line
 * @param {number} index
 * @param {number} column
 * @param {Look} look
 */
function drawLine(line, index, column, look) {
  if (!line) return html`<div class="diff-line diff-absent" />`;
  const shown = look.isSplit ? [column === 0 ? line.before : line.after] : [line.before, line.after];
  // The style sheet draws the numbers, so they are not copied with the code.
  const numbers = shown.map((number) => html`<span data-number=${number} />`);
  const { side, number } = placeOf(line);
  // One line of a diff is a stop for the Tab key, and the arrow keys reach the others.
  const gutter = look.canPick
    ? html`<button
        class="diff-gutter"
        type="button"
        data-row=${index}
        data-column=${column}
        tabindex=${line === look.first && (column === 0 || line.kind === "added") ? 0 : -1}
        aria-label="Comment on ${side === "before" ? "removed " : ""}line ${number}"
      >${numbers}</button>`
    : html`<span class="diff-gutter">${numbers}</span>`;

  const isLong = !look.whole && line.text.length > 2 * FIRST_CHARACTERS;
  return html`<div class="diff-line diff-${line.kind}">
    ${gutter}
    <span class="diff-sign">${SIGNS[line.kind]}</span>
    <span class="diff-code">
      ${isLong ? html`<${LongLine} line=${line} />` : tokens(paint(line))}
      ${line.ending === "crlf" && look.marksCrlf && html`<span class="diff-ending">CRLF</span>`}
      ${line.ending === "none" && html`<span class="diff-ending">no newline at the end</span>`}
    </span>
  </div>`;
}

/** @param {{line: Line}} props */
function LongLine({ line }) {
  const [isOpen, setOpen] = useState(false);
  if (isOpen) return tokens(paint(line));
  const rest = plural(line.text.length - FIRST_CHARACTERS, "more character");
  return html`${visible(line.text.slice(0, FIRST_CHARACTERS))}
    <button class="diff-rest" type="button" onClick=${() => setOpen(true)}>Show ${rest}</button>`;
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20 }[event.key];
  const from = /** @type {HTMLElement} */ (event.target);
  if (!step || !from.matches("[data-row]")) return;
  event.preventDefault();
  const box = /** @type {HTMLElement} */ (event.currentTarget);
  const gutters = /** @type {HTMLElement[]} */ ([...box.querySelectorAll("[data-row]")]);
  gutters[Math.min(Math.max(gutters.indexOf(from) + step, 0), gutters.length - 1)].focus();
}
