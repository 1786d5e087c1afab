// What a reviewer has noted and not sent: comments, and which files are viewed. The browser stores each change at once.

import { newKey } from "../daemon/connection.js";
import { toast } from "../ui/toast.js";
import { signal, useEffect, useMemo } from "../vendor/vendor.js";

/**
 * @typedef {object} Place What a comment is about: a task or a turn, one of its files, or a line of that file.
 * @property {string} group
 * @property {string} [fileId]
 * @property {string} [path]
 * @property {string} [version]
 * @property {import("./diff.js").Side} [side]
 * @property {number} [line]
 * @property {string} [quote] The text of the line.
 *
 * @typedef {Place & {id: string, text: string, createdAt: number, editedAt: number}} Draft
 */

const VIEWED = "agentd.viewed.";
const COMMENT = "agentd.comment.";
/** The marks of a review that nobody has touched for this long are deleted. Comments never are. */
const VIEWED_KEPT_MS = 90 * 24 * 3600 * 1000;

/** @param {string} subject The whole id of a run or a session. */
export function useNotebook(subject) {
  const notebook = useMemo(() => new Notebook(subject), [subject]);
  useEffect(() => {
    forgetOldMarks();
    // Another tab may have the same review open.
    const read = () => notebook.read();
    addEventListener("storage", read);
    return () => removeEventListener("storage", read);
  }, [notebook]);
  return notebook;
}

export class Notebook {
  /** Oldest first. */
  drafts = signal(/** @type {Draft[]} */ ([]));
  viewed = signal(/** @type {Set<string>} */ (new Set()));
  /** The comment that was just asked for, whose box takes the focus. */
  wanted = signal("");
  /** The comments for which the browser had no room. @type {Map<string, Draft>} */
  #unstored = new Map();
  #commentPrefix;
  #viewedKey;

  /** @param {string} subject */
  constructor(subject) {
    // Each comment has a key of its own, so that two tabs never overwrite each other's.
    this.#commentPrefix = `${COMMENT}${subject}.`;
    this.#viewedKey = `${VIEWED}${subject}`;
    this.read();
  }

  read() {
    const keys = storedKeys().filter((key) => key.startsWith(this.#commentPrefix));
    /** @type {Draft[]} */
    const stored = keys.map(readJson).filter((draft) => typeof draft?.text === "string");
    const all = [...stored.filter((draft) => !this.#unstored.has(draft.id)), ...this.#unstored.values()];
    this.drafts.value = all.sort((one, other) => one.createdAt - other.createdAt);
    this.viewed.value = new Set(readJson(this.#viewedKey)?.marks ?? []);
  }

  /**
   * Goes to the comment on a place, which is begun if there is none.
   * @param {Place} place
   */
  comment(place) {
    const isThere = (/** @type {Draft} */ draft) =>
      draft.group === place.group &&
      draft.fileId === place.fileId &&
      draft.side === place.side &&
      draft.line === place.line;
    let draft = this.drafts.value.find(isThere);
    if (!draft) {
      draft = { ...place, id: newKey(), text: "", createdAt: Date.now(), editedAt: Date.now() };
      this.drafts.value = [...this.drafts.value, draft];
      this.#store(draft);
    }
    this.wanted.value = draft.id;
  }

  /**
   * @param {Draft} draft
   * @param {string} text
   */
  edit(draft, text) {
    const edited = { ...draft, text, editedAt: Date.now() };
    this.drafts.value = this.drafts.value.map((other) => (other.id === draft.id ? edited : other));
    this.#store(edited);
  }

  /**
   * A comment that was edited since these copies were made is kept.
   * @param {Draft[]} drafts
   */
  remove(drafts) {
    const texts = new Map(drafts.map((draft) => [draft.id, draft.text]));
    const isRemoved = (/** @type {Draft} */ draft) => texts.get(draft.id) === draft.text;
    for (const { id } of this.drafts.value.filter(isRemoved)) {
      if (readJson(this.#commentPrefix + id)) localStorage.removeItem(this.#commentPrefix + id);
      this.#unstored.delete(id);
    }
    this.drafts.value = this.drafts.value.filter((draft) => !isRemoved(draft));
  }

  /**
   * @param {string} mark Holds the file's id, so it no longer matches once the file changes.
   * @param {boolean} isViewed
   */
  setViewed(mark, isViewed) {
    const marks = new Set(this.viewed.value);
    if (isViewed) marks.add(mark);
    else marks.delete(mark);
    this.viewed.value = marks;
    writeJson(this.#viewedKey, { at: Date.now(), marks: [...marks] });
  }

  /** @param {Draft} draft */
  #store(draft) {
    if (writeJson(this.#commentPrefix + draft.id, draft)) this.#unstored.delete(draft.id);
    else this.#unstored.set(draft.id, draft);
  }
}

function forgetOldMarks() {
  for (const key of storedKeys()) {
    if (key.startsWith(VIEWED) && readJson(key)?.at < Date.now() - VIEWED_KEPT_MS) localStorage.removeItem(key);
  }
}

/** A browser that is told to store nothing for a site refuses even to list the keys. */
function storedKeys() {
  try {
    return Object.keys(localStorage);
  } catch {
    return [];
  }
}

/** @param {string} key */
function readJson(key) {
  try {
    return JSON.parse(localStorage.getItem(key) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {unknown} value
 */
function writeJson(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    toast("This browser has no room for your notes. Send your comments before you leave this view.", "bad");
    return false;
  }
}
