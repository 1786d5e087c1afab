// Keeps a transcript current. It starts near the session's end, so a long session opens as fast as a short one.

import { call } from "../daemon/connection.js";
import { useFollow } from "../daemon/hooks.js";
import { useRef, useState } from "../vendor/vendor.js";
import { Transcript } from "./transcript.js";

const FIRST_EVENTS = 200;
const EARLIER_EVENTS = 1000;

/**
 * @param {Api.Session} session As it was when its screen was opened.
 * @param {() => void} onChange Called when more than a piece of text has arrived.
 */
export function useTranscript(session, onChange) {
  const [{ sessionId, lastSeq = 0 }] = useState(session);
  const after = Math.max(0, lastSeq - FIRST_EVENTS);
  const held = useRef(new Transcript(after));
  const [, redraw] = useState({});
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));

  /** @param {Api.Event[]} events */
  const add = (events) => {
    for (const event of events) held.current.add(event);
    if (events.some(({ type }) => type !== "message.delta" && type !== "tool.output")) onChange();
    setError(undefined);
    redraw({});
  };
  useFollow("session/subscribe", { sessionId, after }, add, setError);

  const loadEarlier = async () => {
    const end = held.current.start;
    const start = Math.max(0, end - EARLIER_EVENTS);
    /** @type {Api.Event[]} */
    const earlier = [];
    // A page of large events has fewer than were asked for.
    while (start + earlier.length < end) {
      const from = start + earlier.length;
      const { events } = await call("session/events", { sessionId, after: from, limit: end - from });
      if (events.length === 0) throw new Error("The session's earlier events are gone.");
      earlier.push(...events);
    }
    held.current = held.current.withEarlier(earlier);
    redraw({});
  };

  return { transcript: held.current, isLoaded: held.current.lastSeq >= lastSeq, error, loadEarlier };
}
