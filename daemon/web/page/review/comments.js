// The box in which a comment is written, and the bar and the dialog from which all comments are sent together.

import { useAction } from "../daemon/hooks.js";
import { plural } from "../text/format.js";
import { visible } from "../text/visible.js";
import { Button } from "../ui/button.js";
import { confirm, Dialog } from "../ui/dialog.js";
import { Icon } from "../ui/icon.js";
import { Failure } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { html, useComputed, useEffect, useRef, useState } from "../vendor/vendor.js";

/**
 * @typedef {import("./notebook.js").Draft} Draft
 * @typedef {import("./notebook.js").Notebook} Notebook
 *
 * @typedef {object} Courier How comments reach an agent.
 * @property {"task/revise" | "session/revise"} method
 * @property {string} effect Says what sending does.
 * @property {(draft: Draft) => string} recipient Comments with the same recipient go in one request.
 * @property {(recipient: string, comments: Api.Comment[], idempotencyKey: string) => Promise<unknown>} send
 */

/** How much of a line is quoted to the agent. */
const MAX_QUOTE = 200;

/**
 * The comments that a test picks. The component is drawn again when one comes or goes, but not while one is typed.
 * @param {Notebook} notebook
 * @param {(draft: Draft) => boolean} test Must give the same answers for as long as the component lives.
 */
export function useDrafts(notebook, test) {
  const ids = useComputed(() => notebook.drafts.value.flatMap((draft) => (test(draft) ? [draft.id] : [])).join());
  return ids.value ? notebook.drafts.peek().filter(test) : [];
}

/** @param {{notebook: Notebook, id: string, isApart?: boolean}} props `isApart` from its line. */
export function CommentBox({ notebook, id, isApart }) {
  const field = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const opener = useRef(/** @type {Element | null} */ (null));
  const draft = useComputed(() => notebook.drafts.value.find((other) => other.id === id)).value;
  const isWanted = useComputed(() => notebook.wanted.value === id).value;
  useEffect(() => {
    if (!isWanted) return;
    opener.current = document.activeElement;
    field.current?.focus();
    notebook.wanted.value = "";
  }, [isWanted]);
  if (!draft) return null;

  const leave = () => opener.current instanceof HTMLElement && opener.current.focus();
  const discard = async () => {
    const question = { title: "Discard this comment?", text: "It has not been sent.", action: "Discard", danger: true };
    if (draft.text.trim() && !(await confirm(question))) return;
    notebook.remove([draft]);
    leave();
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (event.key !== "Escape" || !opener.current) return;
    if (!draft.text.trim()) notebook.remove([draft]);
    leave();
  };

  const place = describe(draft);
  return html`<div class="comment">
    <div class="comment-head">
      <${Icon} name="chat" />
      <span class="grow comment-place">${visible(isApart || !draft.line ? place : lineName(draft))}</span>
      <span class="muted small">Not sent yet</span>
      <${Button} kind="quiet" icon="x" aria-label="Discard the comment on ${place}" onClick=${discard} />
    </div>
    ${isApart && draft.quote?.trim() && html`<code class="comment-quote">${visible(draft.quote.trim())}</code>`}
    <textarea
      ref=${field}
      rows="2"
      aria-label="Comment on ${place}"
      placeholder="What should change?"
      value=${draft.text}
      onInput=${(/** @type {InputOf<HTMLTextAreaElement>} */ event) => notebook.edit(draft, event.currentTarget.value)}
      onKeyDown=${onKeyDown}
    />
  </div>`;
}

/** @param {{notebook: Notebook, courier: Courier, titles: Map<string, string>}} props `titles` are the groups'. */
export function SendBar({ notebook, courier, titles }) {
  const [isOpen, setOpen] = useState(false);
  const count = useComputed(() => written(notebook).length).value;
  return html`
    ${
      count > 0 &&
      html`<div class="review-send card">
        <${Icon} name="chat" />
        <span class="grow" role="status">${plural(count, "comment")} not sent yet</span>
        <${Button} kind="primary" onClick=${() => setOpen(true)}>Finish review<//>
      </div>`
    }
    ${isOpen && html`<${SendDialog} ...${{ notebook, courier, titles }} onClose=${() => setOpen(false)} />`}
  `;
}

/**
 * Shortens a line for a comment's record.
 * @param {string} line
 */
export function quoteOf(line) {
  const characters = [...line.trim().slice(0, 2 * MAX_QUOTE)];
  return characters.length > MAX_QUOTE ? `${characters.slice(0, MAX_QUOTE).join("")}…` : characters.join("");
}

/** @param {{notebook: Notebook, courier: Courier, titles: Map<string, string>, onClose: () => void}} props */
function SendDialog({ notebook, courier, titles, onClose }) {
  const { busy, error, run } = useAction();
  const count = written(notebook).length;
  const send = () =>
    run(async () => {
      await sendAll(notebook, courier, titles);
      toast(`Sent ${plural(count, "comment")}.`, "good");
      onClose();
    });

  return html`<${Dialog} title="Send your comments" onClose=${onClose} wide><div class="stack">
    <p class="muted">${courier.effect}</p>
    ${[...grouped(notebook.drafts.value, (draft) => draft.group)].map(
      ([group, drafts]) => html`<div class="stack" key=${group}>
        <h3 class="review-wrap">${titles.get(group) ?? "Work that is no longer listed"}</h3>
        ${drafts.map(({ id }) => html`<${CommentBox} key=${id} notebook=${notebook} id=${id} isApart />`)}
      </div>`,
    )}
    <${Failure} error=${error} />
    <div class="row dialog-actions">
      <${Button} onClick=${onClose}>Keep reviewing<//>
      <${Button} kind="primary" icon="send" needs=${courier.method} busy=${busy} disabled=${count === 0} onClick=${send}>
        Send ${plural(count, "comment")}
      <//>
    </div>
  </div><//>`;
}

/**
 * A comment leaves the notebook only once the daemon has it. One refusal does not hold the other requests back.
 * @param {Notebook} notebook
 * @param {Courier} courier
 * @param {Map<string, string>} titles
 */
async function sendAll(notebook, courier, titles) {
  const failures = [];
  for (const [recipient, drafts] of grouped(written(notebook), courier.recipient)) {
    // The same comments give the same key, also after a reload, so a send whose answer was lost counts once.
    const latest = drafts.reduce((one, other) => (other.editedAt > one.editedAt ? other : one));
    try {
      await courier.send(recipient, drafts.map(forAgent), `${latest.id}/${latest.editedAt}/${drafts.length}`);
      notebook.remove(drafts);
    } catch (error) {
      const to = titles.has(recipient) ? ` on “${titles.get(recipient)}”` : "";
      failures.push(`Your comments${to} are kept, since sending them failed: ${/** @type {Error} */ (error).message}`);
    }
  }
  if (failures.length > 0) throw new Error(failures.join("\n"));
  notebook.remove(notebook.drafts.value.filter((draft) => !draft.text.trim()));
}

/**
 * The quote lets the agent find a line that is gone, or that later work has changed.
 * @param {Draft} draft
 * @returns {Api.Comment}
 */
function forAgent({ text, path, line, version, side, quote }) {
  const label = side === "before" ? "The line that you removed here" : "The line";
  const about = quote || side === "before" ? `\n\n${label}: ${quote || "(an empty line)"}` : "";
  return { text: text.trim() + about, path, line, version };
}

/** @param {Notebook} notebook */
function written(notebook) {
  return notebook.drafts.value.filter((draft) => draft.text.trim());
}

/** @param {Draft} draft */
function describe(draft) {
  if (!draft.path) return "the whole change";
  return draft.line ? `${draft.path}, ${lineName(draft)}` : draft.path;
}

/** @param {Draft} draft */
function lineName({ side, line }) {
  return `${side === "before" ? "removed " : ""}line ${line}`;
}

/**
 * @param {Draft[]} drafts
 * @param {(draft: Draft) => string} keyOf
 */
function grouped(drafts, keyOf) {
  /** @type {Map<string, Draft[]>} */
  const groups = new Map();
  for (const draft of drafts) groups.set(keyOf(draft), [...(groups.get(keyOf(draft)) ?? []), draft]);
  return groups;
}
