// One changed file: a row that is always there, and a diff that is fetched once the row is open and near the window.

import { useLoad } from "../daemon/hooks.js";
import { setQuery } from "../shell/routes.js";
import { visible } from "../text/visible.js";
import { Badge } from "../ui/badge.js";
import { Button } from "../ui/button.js";
import { Icon } from "../ui/icon.js";
import { Failure, Loading } from "../ui/states.js";
import { html, useComputed, useEffect, useMemo, useRef, useState } from "../vendor/vendor.js";
import { CommentBox, quoteOf, useDrafts } from "./comments.js";
import { DiffRows, placeOf } from "./diff.js";
import { isLine, parseDiff } from "./parse.js";

/**
 * @typedef {import("./changes.js").Desk} Desk
 * @typedef {import("./notebook.js").Draft} Draft
 * @typedef {{desk: Desk, group: string, file: Api.ChangedFile, canComment: boolean}} FileProps
 */

/** A file with more changed lines opens only when it is asked for. */
const MAX_LINES_OPENED = 1000;
/** More unchanged lines than any file that is shown has. */
const WHOLE_FILE = 1 << 24;
const LINE_HEIGHT = 20;
/** @type {Record<string, string>} */
const SPECIAL_MODES = { 120000: "link", 160000: "submodule" };

/**
 * @param {string} group
 * @param {Api.ChangedFile} file
 */
export function markOf(group, file) {
  return `${group}:${file.fileId}`;
}

/** @param {FileProps & {flag?: string, isTarget?: boolean}} props `flag` says why the proof names this file. */
export function FileCard({ desk, group, file, canComment, flag, isTarget }) {
  const { notebook } = desk;
  const card = useRef(/** @type {HTMLElement | null} */ (null));
  const mark = markOf(group, file);
  const isViewed = useComputed(() => notebook.viewed.value.has(mark)).value;
  const drafts = useDrafts(notebook, (draft) => draft.group === group && draft.fileId === file.fileId);
  const chosen = useComputed(() => desk.opened.value.get(mark)).value;
  const isLarge = (file.added ?? 0) + (file.removed ?? 0) > MAX_LINES_OPENED;
  const isOpen = chosen ?? (desk.opensFiles.value && !isViewed && !isLarge);

  /** @param {boolean} open */
  const setOpen = (open) => {
    desk.opened.value = new Map(desk.opened.value).set(mark, open);
    // The row sticks to the top of a long diff, and would be left far above once that is gone.
    if (!open && (card.current?.getBoundingClientRect().top ?? 0) < 0) card.current?.scrollIntoView();
  };
  const toggle = () => {
    setOpen(!isOpen);
    if (!isOpen) setQuery({ [desk.groupParam]: group, file: file.path });
  };
  /** @param {InputOf<HTMLInputElement>} event */
  const view = ({ currentTarget: { checked } }) => {
    notebook.setViewed(mark, checked);
    if (checked) setOpen(false);
  };
  useEffect(() => {
    if (!isTarget || desk.opened.peek().get(mark)) return;
    setOpen(true);
    card.current?.scrollIntoView();
  }, [isTarget]);

  const slash = file.path.lastIndexOf("/") + 1;
  const formerPath = file.before?.path !== file.path && file.before?.path;
  return html`<li class="file ${isOpen ? "file-open" : "file-closed"} ${isViewed ? "file-viewed" : ""}" ref=${card}>
    <div class="file-head">
      <button class="file-toggle" type="button" aria-expanded=${isOpen} onClick=${toggle}>
        <${Icon} name="chevron" />
        <span class="file-path">
          ${formerPath && html`<span class="muted">${name(formerPath)} → </span>`}
          <span class="muted">${name(file.path.slice(0, slash))}</span>${name(file.path.slice(slash))}
        </span>
        <span class="file-facts">
          ${facts(file).map((fact) => html`<${Badge}>${fact}<//>`)}
          ${file.doubtful && html`<${Badge} tone="warn">perhaps not the agent's<//>`}
          ${flag && html`<${Badge} tone="warn">${flag}<//>`}
          ${drafts.length > 0 && html`<${Badge} tone="accent"><${Icon} name="chat" />${drafts.length}<//>`}
          <${Counts} files=${[file]} />
        </span>
      </button>
      <label class="file-mark">
        <input type="checkbox" checked=${isViewed} onChange=${view} aria-label="Viewed ${file.path}" />
        <span>Viewed</span>
      </label>
    </div>
    ${isOpen && html`<${FileBody} ...${{ desk, group, file, canComment, drafts }} />`}
  </li>`;
}

/** @param {{files: Api.ChangedFile[]}} props */
export function Counts({ files }) {
  const sum = (/** @type {"added" | "removed"} */ side) => files.reduce((total, file) => total + (file[side] ?? 0), 0);
  return html`<span class="file-counts">
    ${sum("added") > 0 && html`<span class="added">+${sum("added").toLocaleString("en")}</span>`}
    ${sum("removed") > 0 && html`<span class="removed">−${sum("removed").toLocaleString("en")}</span>`}
  </span>`;
}

/** @param {FileProps & {drafts: Draft[]}} props */
function FileBody({ desk, group, file, canComment, drafts }) {
  const { notebook } = desk;
  const body = useRef(/** @type {HTMLElement | null} */ (null));
  const isNear = useHasComeNear(body);
  const [context, setContext] = useState(/** @type {number | undefined} */ (undefined));
  const load = useLoad(async () => (isNear ? desk.diff(group, file.fileId, context) : undefined), [isNear, context]);
  // The old lines stay while more of the file loads, so the reader keeps the place and the focus.
  const shown = useRef(load.value);
  shown.current = load.value ?? shown.current;
  const diff = shown.current?.diff;
  const rows = useMemo(() => parseDiff(diff ?? "", file.path), [diff]);

  /** @type {(side: import("./diff.js").Side, rest?: object) => void} */
  const comment = (side, rest) => {
    const { path, version } = file[side] ?? {};
    notebook.comment({ group, fileId: file.fileId, path, version, ...rest });
  };
  /** @type {(draft: Draft, line: import("./parse.js").Line) => boolean} */
  const isOn = (draft, line) => draft.side === placeOf(line).side && draft.line === placeOf(line).number;
  /** @type {(draft: Draft, isApart?: boolean) => View} */
  const box = ({ id }, isApart) => html`<${CommentBox} key=${id} notebook=${notebook} id=${id} isApart=${isApart} />`;
  /** @type {import("./diff.js").Annotator} */
  const annotator = {
    onPick(line) {
      const { side, number } = placeOf(line);
      comment(side, { side, line: number, quote: quoteOf(line.text) });
    },
    below(line) {
      const draft = drafts.find((other) => isOn(other, line));
      return draft && box(draft);
    },
  };

  if (!shown.current) {
    const height = Math.min((file.added ?? 0) + (file.removed ?? 0) + 4, 30) * LINE_HEIGHT;
    return html`<div class="file-body" ref=${body} style=${load.error ? {} : { minHeight: `${height}px` }}>
      ${load.error ? html`<${Failure} error=${load.error} retry=${load.reload} />` : isNear && html`<${Loading} />`}
    </div>`;
  }
  const { notes = [] } = shown.current;
  const isEdited = file.kind === "modified" && rows.length > 0;
  const apart = drafts.filter((draft) => !canComment || !rows.some((row) => isLine(row) && isOn(draft, row)));
  return html`<div class="file-body" ref=${body}>
    <${Failure} error=${load.error} retry=${load.reload} />
    ${notes.map((note) => html`<p class="file-note">${note}</p>`)}
    ${rows.length + notes.length === 0 && html`<p class="file-note">${withoutLines(file)}</p>`}
    ${
      rows.length > 0 &&
      html`<${DiffRows}
        rows=${rows}
        layout=${file.kind === "modified" ? desk.layout.value : "unified"}
        annotator=${canComment ? annotator : undefined}
      />`
    }
    ${apart.length > 0 && html`<div class="diff-below">${apart.map((draft) => box(draft, true))}</div>`}
    <div class="file-foot">
      ${
        isEdited &&
        html`<${Button} kind="quiet" icon="file" onClick=${() => setContext(context ? undefined : WHOLE_FILE)}>
          ${context ? "Only the changes" : "Whole file"}
        <//>`
      }
      ${
        canComment &&
        html`<${Button} kind="quiet" icon="chat" onClick=${() => comment(file.after ? "after" : "before")}>
          Comment on the file
        <//>`
      }
    </div>
  </div>`;
}

/**
 * What has happened to a file besides its lines.
 * @param {Api.ChangedFile} file
 */
function facts({ kind, before, after, added }) {
  const typeOf = (/** @type {string} */ mode) => SPECIAL_MODES[mode] ?? "file";
  const mode = (after ?? before)?.mode ?? "";
  const found = [];
  if (kind !== "modified") found.push(kind === "created" ? "new" : "deleted");
  if (before && after && before.path !== after.path) found.push("renamed");
  if (before && after && typeOf(before.mode) !== typeOf(mode)) found.push(`${typeOf(before.mode)} → ${typeOf(mode)}`);
  else if (before && after && before.mode !== mode) found.push(`mode ${before.mode.slice(-3)} → ${mode.slice(-3)}`);
  else if (mode in SPECIAL_MODES) found.push(typeOf(mode));
  else if (!before && Number.parseInt(mode, 8) & 0o100) found.push("executable");
  if (added === undefined) found.push("binary or large");
  return found;
}

/** @param {Api.ChangedFile} file */
function withoutLines({ kind }) {
  return kind === "modified" ? "The file's content is the same." : "The file is empty.";
}

/**
 * A tab or a line break in a file's name would otherwise pass for a space.
 * @param {string} path
 */
function name(path) {
  return visible(path.replaceAll("\n", "␊").replaceAll("\t", "␉"));
}

/** @param {{current: HTMLElement | null}} element */
function useHasComeNear(element) {
  const [isNear, setNear] = useState(false);
  useEffect(() => {
    if (isNear || !element.current) return;
    const onChange = (/** @type {IntersectionObserverEntry[]} */ entries) =>
      setNear(entries.some((entry) => entry.isIntersecting));
    const observer = new IntersectionObserver(onChange, { rootMargin: "0px 0px 2000px" });
    observer.observe(element.current);
    return () => observer.disconnect();
  }, [isNear]);
  return isNear;
}
