// How a component reads from the daemon, follows it and acts on it.

import { useLayoutEffect, useMemo, useRef, useState } from "../vendor/vendor.js";
import { epoch, follow } from "./connection.js";
import { hasCode, NO_CONNECTION } from "./link.js";
import { oneAtATime } from "./one-at-a-time.js";

/**
 * @template Value
 * @typedef {{value?: Value, error?: Error, reload: () => void}} Load
 */

/**
 * Loads a value, and loads it again on each new connection. The old value stays during a reload,
 * but not when `deps` change.
 * @template Value
 * @param {() => Promise<Value>} load
 * @param {unknown[]} deps
 * @returns {Load<Value>}
 */
export function useLoad(load, deps) {
  const [, redraw] = useState({});
  const latest = useRef(load);
  latest.current = load;

  const loader = useMemo(() => {
    const state = {
      isWanted: true,
      /** @type {{value?: Value, error?: Error}} */
      result: {},
      reload: oneAtATime(async () => {
        if (!state.isWanted) return;
        try {
          state.result = { value: await latest.current() };
        } catch (error) {
          // The shell says that the connection is lost, and the next connection loads again.
          if (hasCode(error, NO_CONNECTION)) return;
          state.result = { value: state.result.value, error: /** @type {Error} */ (error) };
        }
        if (state.isWanted) redraw({});
      }),
    };
    return state;
  }, deps);

  // Unlike `useEffect`, this does not wait for a frame, which each step of a chain of loads would pay.
  useLayoutEffect(() => {
    const stop = epoch.subscribe(() => void loader.reload());
    return () => {
      loader.isWanted = false;
      stop();
    };
  }, [loader]);
  return { ...loader.result, reload: () => void loader.reload() };
}

/**
 * Follows a stream while the component is shown, and while there are params.
 * @template {"session/subscribe" | "task/subscribe" | "daemon/subscribe"} Method
 * @param {Method} method
 * @param {Api.Params[Method] | null | undefined} params
 * @param {(events: Api.Event[]) => void} onEvents
 * @param {(error: Error) => void} [onError]
 */
export function useFollow(method, params, onEvents, onError) {
  const latest = useRef({ onEvents, onError });
  latest.current = { onEvents, onError };
  useLayoutEffect(() => {
    if (!params) return;
    return follow(
      method,
      params,
      (events) => latest.current.onEvents(events),
      (error) => latest.current.onError?.(error),
    );
  }, [method, JSON.stringify(params)]);
}

/** Runs what a form asks for, one action at a time, and keeps its failure for the form to show. */
export function useAction() {
  const [state, setState] = useState(/** @type {{busy: boolean, error?: Error}} */ ({ busy: false }));
  const isBusy = useRef(false);

  /** @param {() => Promise<unknown>} action */
  const run = async (action) => {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ busy: true });
    try {
      await action();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error: /** @type {Error} */ (error) });
    }
    isBusy.current = false;
  };
  return { ...state, run };
}
