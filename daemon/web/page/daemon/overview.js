// What waits, runs and has ended in all projects, kept current for the Inbox, the navigation and notifications.

import { computed, signal } from "../vendor/vendor.js";
import { call, follow, listAll } from "./connection.js";
import { hasCode, NO_CONNECTION } from "./link.js";
import { oneAtATime } from "./one-at-a-time.js";

/** How many of the latest sessions and runs are read, besides all that are open. */
const RECENT = 30;
/** The daemon's own stream does not say when a task lands, so a run's progress is read this often. */
const PROGRESS_MS = 3000;

/** @typedef {{approvals: Api.Approval[], sessions: Api.Session[], runs: Api.Run[]}} Overview */

export const overview = signal(/** @type {Overview | undefined} */ (undefined));
export const overviewError = signal(/** @type {Error | undefined} */ (undefined));

/** The folders in which work was done, the latest first. */
export const projects = computed(() => {
  const { sessions = [], runs = [] } = overview.value ?? {};
  const work = latestFirst([...sessions.filter(isTopLevel), ...runs.filter((run) => !run.parent)]);
  return [...new Set(work.map((item) => item.cwd))];
});

/** The sessions and runs that are paused, and so go on only when a person or an outage lets them. */
export const paused = computed(() => {
  const { sessions = [], runs = [] } = overview.value ?? {};
  const halted = runs.filter((run) => run.status === "paused" || run.outage);
  // A halted run stands for its paused attempts.
  const isOwnPause = (/** @type {Api.Session} */ session) => !halted.some((run) => run.runId === session.runId);
  return latestFirst([
    ...sessions.filter((session) => session.status === "paused" && isOwnPause(session)),
    ...halted.filter((run) => !halted.some((outer) => outer.runId === run.parent)),
  ]);
});

export const waitingCount = computed(() => (overview.value?.approvals.length ?? 0) + paused.value.length);

export const reloadOverview = oneAtATime(async () => {
  try {
    const [approvals, openSessions, { sessions }, openRuns, { runs }] = await Promise.all([
      listAll("approval/list", {}, "approvals"),
      listAll("session/list", { open: true }, "sessions"),
      call("session/list", { topLevel: true, limit: RECENT }),
      listAll("run/list", { open: true }, "runs"),
      call("run/list", { limit: RECENT }),
    ]);
    overview.value = {
      approvals,
      sessions: distinct([...openSessions, ...sessions], (session) => session.sessionId),
      runs: distinct([...openRuns, ...runs], (run) => run.runId),
    };
    overviewError.value = undefined;
  } catch (error) {
    if (!hasCode(error, NO_CONNECTION)) overviewError.value = /** @type {Error} */ (error);
  }
});

export function watchOverview() {
  // The lists are read after each subscription is made, so a change is in them or in a later event.
  follow("daemon/subscribe", {}, reloadOverview, (error) => {
    overviewError.value = error;
  });
  setInterval(() => {
    if (!document.hidden && overview.value?.runs.some((run) => run.status === "running")) reloadOverview();
  }, PROGRESS_MS);
}

/** @param {Api.Session} session */
export function isTopLevel(session) {
  return !session.parentId && !session.runId;
}

/**
 * How many of a run's sessions wait for a person. `run.waiting` also counts the steps that wait for an outside event.
 * @param {Api.Run} run
 */
export function waitingForUser(run) {
  const sessions = overview.value?.sessions ?? [];
  return sessions.filter(({ runId, status }) => runId === run.runId && ["waiting", "paused"].includes(status)).length;
}

/** @param {Api.Run} run */
export function hasEnded(run) {
  return ["completed", "failed", "cancelled"].includes(run.status);
}

/**
 * @template {{updatedAt: string}} Item
 * @param {Item[]} items
 */
export function latestFirst(items) {
  return items.toSorted((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt));
}

/**
 * Keeps the newer copy of an item that is in two lists.
 * @template {{updatedAt: string}} Item
 * @param {Item[]} items
 * @param {(item: Item) => string} idOf
 */
function distinct(items, idOf) {
  const oldestFirst = latestFirst(items).reverse();
  return latestFirst([...new Map(oldestFirst.map((item) => [idOf(item), item])).values()]);
}
