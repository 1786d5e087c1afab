// The body of a review: every changed file, in groups that each have their proof beside them.

import { href, route, setQuery } from "../shell/routes.js";
import { stored } from "../shell/stored.js";
import { plural } from "../text/format.js";
import { Button } from "../ui/button.js";
import { Tabs } from "../ui/page.js";
import { Note } from "../ui/states.js";
import { computed, html, signal, useEffect, useId, useMemo, useRef, useState } from "../vendor/vendor.js";
import { CommentBox, SendBar, useDrafts } from "./comments.js";
import { Counts, FileCard, markOf } from "./file.js";
import { useNotebook } from "./notebook.js";

/**
 * @typedef {object} Group The changes of one task or one turn.
 * @property {string} id
 * @property {string} title
 * @property {Children} [badges]
 * @property {Api.ChangedFile[]} files
 * @property {string[]} notes What the reader must know about the list.
 * @property {string} [whyEmpty]
 * @property {Map<string, string>} [flags] By the path that a flag names.
 * @property {boolean} canComment
 * @property {Children} proof
 * @property {Children} [actions]
 *
 * @typedef {object} Source
 * @property {string} subject The id of the run or the session.
 * @property {"task" | "turn"} groupParam How an address names a group.
 * @property {(group: string, fileId: string, context?: number) => Promise<Api.FileDiff>} diff
 *
 * @typedef {ReturnType<typeof useDesk>} Desk What all files of a review share.
 */

/** In a review of more files, each is closed at first. */
const MAX_FILES_OPENED = 25;
/** With more groups, the browser lays out only those in view. */
const MAX_GROUPS_LAID_OUT = 40;

const preferredLayout = stored("diff-layout", "unified");

/**
 * @param {{source: Source, groups: Group[], courier: import("./comments.js").Courier, query: ScreenProps["query"]}} props
 */
export function Changes({ source, groups, courier, query }) {
  const files = groups.flatMap((group) => group.files);
  const desk = useDesk(source, files.length);
  const [filter, setFilter] = useState("");
  const needle = filter.trim().toLowerCase();
  const matches = (/** @type {Api.ChangedFile} */ file) =>
    file.path.toLowerCase().includes(needle) || file.before?.path.toLowerCase().includes(needle);
  const shown = needle
    ? groups
        .map((group) => ({ ...group, files: group.files.filter(matches) }))
        .filter((group) => group.files.length > 0)
    : groups;
  const matching = shown.reduce((total, group) => total + group.files.length, 0);
  const target = query[source.groupParam];

  return html`
    <div class="review-bar">
      <div class="review-total">
        <strong>${plural(files.length, "file")}</strong>
        <${Counts} files=${files} />
        <${Progress} notebook=${desk.notebook} groups=${groups} />
      </div>
      ${
        groups.length > 1 &&
        html`<select
          aria-label="Go to a ${source.groupParam}"
          value=${groups.some((group) => group.id === target) ? target : ""}
          onChange=${(/** @type {InputOf<HTMLSelectElement>} */ event) =>
            setQuery({ [source.groupParam]: event.currentTarget.value, file: undefined })}
        >
          <option value="">Go to a ${source.groupParam}</option>
          ${groups.map((group) => group.id && html`<option value=${group.id}>${group.title}</option>`)}
        </select>`
      }
      <input
        type="search"
        aria-label="Filter the files"
        placeholder="Filter the files"
        value=${filter}
        onInput=${(/** @type {InputOf<HTMLInputElement>} */ event) => setFilter(event.currentTarget.value)}
      />
      <${Controls} desk=${desk} />
    </div>
    ${needle && html`<${Note}>The filter shows ${matching} of ${plural(files.length, "file")}.<//>`}
    <div class="review-groups ${groups.length > MAX_GROUPS_LAID_OUT ? "review-many" : ""}">
      ${shown.map((group) => {
        const isTarget = group.id === (target ?? "") && (target !== undefined || query.file !== undefined);
        const file = isTarget ? query.file : undefined;
        return html`<${GroupView} key=${group.id} ...${{ desk, group, isTarget, file }} isFiltered=${needle !== ""} />`;
      })}
    </div>
    <${SendBar}
      notebook=${desk.notebook}
      courier=${courier}
      titles=${new Map(groups.map((group) => [group.id, group.title]))}
    />
  `;
}

/**
 * @param {Source} source
 * @param {number} fileCount
 */
function useDesk(source, fileCount) {
  const notebook = useNotebook(source.subject);
  const desk = useMemo(
    () => ({
      ...source,
      notebook,
      layout: computed(() => route.value.query.layout ?? preferredLayout.value),
      /** Whether a file is open, unless the reader has opened or closed that very file. */
      opensFiles: signal(fileCount <= MAX_FILES_OPENED),
      opened: signal(/** @type {Map<string, boolean>} */ (new Map())),
    }),
    [notebook],
  );
  useEffect(() => {
    return desk.layout.subscribe((layout) => {
      preferredLayout.value = layout === "split" ? "split" : "unified";
    });
  }, [desk]);
  return desk;
}

/** @param {{notebook: import("./notebook.js").Notebook, groups: Group[]}} props */
function Progress({ notebook, groups }) {
  const marks = groups.flatMap((group) => group.files.map((file) => markOf(group.id, file)));
  const viewed = marks.filter((mark) => notebook.viewed.value.has(mark)).length;
  if (marks.length === 0) return null;
  return html`<label class="review-progress">
    <progress max=${marks.length} value=${viewed} />
    <span class="muted">${viewed} of ${marks.length} viewed</span>
  </label>`;
}

/** @param {{desk: Desk}} props */
function Controls({ desk }) {
  const { path, query } = route.value;
  const isSplit = desk.layout.value === "split";
  const item = (/** @type {string} */ label, /** @type {string} */ layout) => {
    return { label, href: href(path, { ...query, layout }), current: isSplit === (layout === "split") };
  };
  const toggle = () => {
    desk.opensFiles.value = !desk.opensFiles.value;
    desk.opened.value = new Map();
  };
  return html`
    <${Button} onClick=${toggle}>${desk.opensFiles.value ? "Close all" : "Open all"}<//>
    <${Tabs} label="Layout of the diffs" items=${[item("Unified", "unified"), item("Side by side", "split")]} />
  `;
}

/** @param {{desk: Desk, group: Group, isTarget: boolean, file?: string, isFiltered: boolean}} props */
function GroupView({ desk, group, isTarget, file: wanted, isFiltered }) {
  const { id, files, canComment } = group;
  const section = useRef(/** @type {HTMLElement | null} */ (null));
  const titleId = useId();
  const targetFile = files.find((file) => file.path === wanted);
  useEffect(() => {
    if (isTarget && !targetFile) section.current?.scrollIntoView();
  }, [isTarget, wanted]);

  const drafts = useDrafts(desk.notebook, (draft) => draft.group === id);
  const general = drafts.filter((draft) => !draft.fileId);
  const isOutdated = (/** @type {import("./notebook.js").Draft} */ draft) =>
    draft.fileId && !isFiltered && !files.some((file) => file.fileId === draft.fileId);
  const outdated = drafts.filter(isOutdated);
  const box = (/** @type {{id: string}} */ draft) =>
    html`<${CommentBox} key=${draft.id} notebook=${desk.notebook} id=${draft.id} isApart />`;

  return html`<section class="review-group" ref=${section}>
    <div class="row review-group-head"><h2 id=${titleId} class="review-wrap">${group.title}</h2>${group.badges}</div>
    <div class="review-proof card">
      ${group.proof}
      <div class="row proof-actions">
        ${canComment && html`<${Button} icon="chat" onClick=${() => desk.notebook.comment({ group: id })}>Comment<//>`}
        ${group.actions}
      </div>
    </div>
    <div class="review-files stack">
      ${group.notes.map((note) => html`<${Note} tone="warn">${note}<//>`)}
      ${general.map(box)}
      ${
        files.length === 0
          ? html`<p class="review-none">${group.whyEmpty}</p>`
          : html`<ul class="card file-list" aria-labelledby=${titleId}>
              ${files.map(
                (file) => html`<${FileCard}
                  key=${file.fileId}
                  ...${{ desk, file, canComment }}
                  group=${id}
                  flag=${group.flags?.get(file.path)}
                  isTarget=${file === targetFile}
                />`,
              )}
            </ul>`
      }
      ${outdated.length > 0 && html`<h3 class="muted">Comments on files that have changed since</h3>`}
      ${outdated.map(box)}
    </div>
  </section>`;
}
