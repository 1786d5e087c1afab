// Keeps a screen in step with a project's tasks.

import { call } from "../daemon/connection.js";
import { useFollow, useLoad } from "../daemon/hooks.js";
import { hasEnded } from "../daemon/overview.js";
import { useThrottled } from "../review/throttle.js";
import { useEffect } from "../vendor/vendor.js";

/**
 * Reloads after events in a project's task stream.
 * @param {Api.Run | {cwd: string} | undefined} shown A run as it was loaded, or only a project.
 * @param {() => void} reload
 * @param {RegExp} [types] The events that matter. By default all do.
 */
export function useTaskEvents(shown, reload, types = /./) {
  const cwd = shown?.cwd;
  // If the project's folder is gone, there is no stream to follow, and what was loaded stays.
  const { value: start } = useLoad(async () => {
    if (!shown) return undefined;
    const { lastSeq: after } = await call("task/list", { cwd, limit: 1 });
    // Something may have happened since the screen loaded. Only of an ended run is that cheap to rule out.
    const hasRested =
      "runId" in shown && hasEnded(shown) && (await call("run/get", { runId: shown.runId })).lastSeq === shown.lastSeq;
    return { params: { cwd: shown.cwd, after }, isBehind: !hasRested };
  }, [cwd]);

  const request = useThrottled(reload);
  useEffect(() => {
    if (start?.isBehind) request();
  }, [start]);
  useFollow("task/subscribe", start?.params, (events) => events.some((event) => types.test(event.type)) && request());
}
