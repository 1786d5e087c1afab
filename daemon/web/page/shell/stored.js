// Values that this browser remembers.

import { signal } from "../vendor/vendor.js";

/**
 * A signal whose value outlasts the page, if the browser lets the page store it.
 * @param {string} name
 * @param {string} initial
 * @param {"localStorage" | "sessionStorage"} [storage]
 */
export function stored(name, initial, storage = "localStorage") {
  const key = `agentd.${name}`;
  const value = signal(ifAllowed(() => window[storage].getItem(key)) ?? initial);
  value.subscribe((text) => {
    ifAllowed(() => (text === initial ? window[storage].removeItem(key) : window[storage].setItem(key, text)));
  });
  return value;
}

/**
 * Storage throws when it is full or turned off. A value then holds for as long as the page is open.
 * @template Result
 * @param {() => Result} use
 */
function ifAllowed(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}
