// Keeps a screen in step with a project's tasks.

import { call } from "../daemon/connection.js";
import { useFollow, useLoad } from "../daemon/hooks.js";
import { useThrottled } from "../review/throttle.js";
import { useRef } from "../vendor/vendor.js";

/**
 * Reloads after events in a project's task stream.
 * @param {{cwd: string} | undefined} project
 * @param {() => void} reload
 * @param {RegExp} [types] The events that matter. By default all do.
 */
export function useTaskEvents(project, reload, types = /./) {
  const cwd = project?.cwd;
  // If the project's folder is gone, there is no stream to follow, and what was loaded stays.
  const start = useLoad(async () => {
    return cwd === undefined ? undefined : { cwd, after: (await call("task/list", { cwd, limit: 1 })).lastSeq };
  }, [cwd]).value;
  const request = useThrottled(reload);
  const caughtUp = useRef(start);
  useFollow("task/subscribe", start, (events) => {
    // Something may have happened between the first load and the subscription.
    const isBehind = caughtUp.current !== start;
    caughtUp.current = start;
    if (isBehind || events.some((event) => types.test(event.type))) request();
  });
}
