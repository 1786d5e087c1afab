// Merges bursts of requests for the same work.

/** The least time between the end of one run and the start of the next. */
const GAP_MS = 200;

/**
 * Returns a function that runs `work` now or, if it is under way, once more after it has ended.
 * @param {() => Promise<void>} work It must not fail.
 */
export function oneAtATime(work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await work();
      await new Promise((resolve) => setTimeout(resolve, GAP_MS));
    }
    isRunning = false;
  };
}
