// The address of each view. It is all in the fragment, so it never reaches a proxy's log.

import { signal } from "../vendor/vendor.js";

/** @typedef {Record<string, string | number | false | null | undefined>} Query */

export const route = signal(readAddress());

addEventListener("hashchange", () => {
  route.value = readAddress();
});

/**
 * @param {string} path
 * @param {Query} [query] Empty values are left out.
 */
export function href(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return search ? `#${path}?${search}` : `#${path}`;
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function go(path, query = {}, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href(path, query));
  route.value = readAddress();
}

/**
 * Changes a part of the view's query, with no new entry in the history.
 * @param {Query} changes
 */
export function setQuery(changes) {
  const { path, query } = route.peek();
  go(path, { ...query, ...changes }, { replace: true });
}

function readAddress() {
  const [, path = "/", search = ""] = location.hash.match(/^#(\/[^?]*)(?:\?(.*))?$/s) ?? [];
  return { path, query: Object.fromEntries(new URLSearchParams(search)) };
}
