// Reads a unified diff into rows. Whatever is no line of a hunk and no header becomes a note, so nothing is dropped.

/**
 * @typedef {object} Line
 * @property {"same" | "added" | "removed"} kind
 * @property {string} text Without its sign and its line end.
 * @property {number} [before] The line's number before the change.
 * @property {number} [after]
 * @property {"lf" | "crlf" | "none"} ending
 * @property {Hunk} hunk
 * @property {Line} [partner] The line on the other side of which this one is an edit.
 *
 * @typedef {{lines: Line[], path: string}} Hunk
 * @typedef {{kind: "file" | "hunk" | "note", text: string}} Remark
 * @typedef {Line | Remark} Row
 */

const HUNK_HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
/** In a larger block of changed lines, the nth removed line is compared only with the nth added one. */
const MAX_COMPARISONS = 400;

/**
 * @param {string} text
 * @param {string} [path] The file's name, if the diff is of one file that is named elsewhere.
 * @returns {Row[]}
 */
export function parseDiff(text, path) {
  const source = text === "" ? [] : text.replace(/\n$/, "").split("\n");
  /** @type {Row[]} */
  const rows = [];
  let name = path ?? "";
  let isInGitHeader = false;
  const beginFile = (/** @type {string} */ title) => {
    if (rows.length === 0 && path) return;
    name = title;
    rows.push({ kind: "file", text: title });
  };

  for (let index = 0; index < source.length; ) {
    const line = source[index++];
    const header = line.match(HUNK_HEADER);
    if (header) {
      isInGitHeader = false;
      /** @type {Hunk} */
      const hunk = { lines: [], path: name };
      index = readHunk(source, index, header, hunk);
      rows.push({ kind: "hunk", text: line });
      for (const row of hunk.lines) rows.push(row);
    } else if (line.startsWith("diff --git ")) {
      isInGitHeader = true;
      beginFile(line.slice("diff --git ".length).replace(/^a\/(.*) b\/\1$/s, "$1"));
    } else if (line.startsWith("--- ") && source[index]?.startsWith("+++ ") && source[index + 1]?.startsWith("@@ ")) {
      const named = source[index] === "+++ /dev/null" ? line : source[index];
      if (!isInGitHeader) beginFile(named.slice(4).replace(/^[ab]\//, ""));
      index += 1;
    } else if (!(isInGitHeader && /^index [0-9a-f]+\.\.[0-9a-f]+( \d+)?$/.test(line))) {
      rows.push({ kind: "note", text: line });
    }
  }
  return rows;
}

/**
 * @param {Row} row
 * @returns {row is Line}
 */
export function isLine(row) {
  return "hunk" in row;
}

/**
 * Puts each removed line beside an added one. An unchanged line, or a remark, is on both sides.
 * @param {Row[]} rows
 */
export function sideBySide(rows) {
  /** @type {[Row | undefined, Row | undefined][]} */
  const pairs = [];
  for (let index = 0; index < rows.length; ) {
    const { removed, added } = blockAt(rows, index);
    if (removed.length + added.length === 0) {
      pairs.push([rows[index], rows[index]]);
      index += 1;
      continue;
    }
    index += removed.length + added.length;
    for (let left = 0, right = 0; left < removed.length || right < added.length; ) {
      // A line waits for its partner, so that the two stand side by side.
      const areApart = removed[left]?.partner !== added[right];
      const leftWaits = areApart && removed[left]?.partner !== undefined;
      const rightWaits = areApart && added[right]?.partner !== undefined && !leftWaits;
      pairs.push([leftWaits ? undefined : removed[left++], rightWaits ? undefined : added[right++]]);
    }
  }
  return pairs;
}

/**
 * The header says how many lines follow, so a removed line that starts with `--` is not taken for a file's name.
 * @param {string[]} source
 * @param {number} start
 * @param {RegExpMatchArray} header
 * @param {Hunk} hunk
 * @returns {number} The index of the first line after the hunk.
 */
function readHunk(source, start, header, hunk) {
  let [before, beforeLeft, after, afterLeft] = header.slice(1).map((figure) => Number(figure ?? 1));
  let index = start;
  for (; index < source.length; index++) {
    const raw = source[index];
    const last = hunk.lines.at(-1);
    if (last && raw === "\\ No newline at end of file") {
      // Without a line feed after it, a carriage return is part of the line.
      if (last.ending === "crlf") last.text += "\r";
      last.ending = "none";
      continue;
    }
    if ((beforeLeft <= 0 && afterLeft <= 0) || !/^([-+ ]|$)/.test(raw)) break;

    const kind = raw[0] === "+" ? "added" : raw[0] === "-" ? "removed" : "same";
    const isCrlf = raw.endsWith("\r");
    /** @type {Line} */
    const line = { kind, text: raw.slice(1, isCrlf ? -1 : undefined), ending: isCrlf ? "crlf" : "lf", hunk };
    if (kind !== "added") {
      line.before = before++;
      beforeLeft -= 1;
    }
    if (kind !== "removed") {
      line.after = after++;
      afterLeft -= 1;
    }
    hunk.lines.push(line);
  }

  for (let at = 0; at < hunk.lines.length; ) {
    const { removed, added } = blockAt(hunk.lines, at);
    findPartners(removed, added);
    at += Math.max(removed.length + added.length, 1);
  }
  return index;
}

/**
 * The removed lines from `start` on, and the added lines that follow them.
 * @param {Row[]} rows
 * @param {number} start
 */
function blockAt(rows, start) {
  let middle = start;
  while (rows[middle]?.kind === "removed") middle++;
  let end = middle;
  while (rows[end]?.kind === "added") end++;
  return {
    removed: /** @type {Line[]} */ (rows.slice(start, middle)),
    added: /** @type {Line[]} */ (rows.slice(middle, end)),
  };
}

/**
 * Pairs lines that look alike, in their order.
 * @param {Line[]} removed
 * @param {Line[]} added
 */
function findPartners(removed, added) {
  const isByPosition = removed.length === added.length || removed.length * added.length > MAX_COMPARISONS;
  let next = 0;
  for (const [position, line] of removed.entries()) {
    let best = position;
    if (!isByPosition) {
      const scores = added.slice(next).map((other) => likeness(line.text.trim(), other.text.trim()));
      const top = Math.max(...scores);
      if (top < 0.3) continue;
      best = next + scores.indexOf(top);
    }
    if (!added[best]) return;
    line.partner = added[best];
    added[best].partner = line;
    next = best + 1;
  }
}

/**
 * The share of two texts that their common start and end make up.
 * @param {string} one
 * @param {string} other
 */
function likeness(one, other) {
  const shorter = Math.min(one.length, other.length);
  let start = 0;
  while (start < shorter && one[start] === other[start]) start++;
  let end = 0;
  while (start + end < shorter && one.at(-1 - end) === other.at(-1 - end)) end++;
  return (2 * (start + end)) / (one.length + other.length || 1);
}
