// Keeps a busy daemon from having a screen load all the time.

import { useEffect, useRef } from "../vendor/vendor.js";

const PAUSE_MS = 500;

/**
 * Returns a function that acts at once, and then at most once in each pause. The last request is never dropped.
 * @param {() => void} action
 */
export function useThrottled(action) {
  const state = useRef({ action, timer: 0, isDue: false }).current;
  state.action = action;
  useEffect(() => () => clearTimeout(state.timer), []);

  const request = () => {
    state.isDue = state.timer !== 0;
    if (state.isDue) return;
    state.action();
    state.timer = setTimeout(() => {
      state.timer = 0;
      if (state.isDue) request();
    }, PAUSE_MS);
  };
  return request;
}
