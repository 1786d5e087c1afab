// The browser's notifications. They come from comparing overviews, so a break in the connection loses none.

import { hasEnded, isTopLevel, overview } from "../daemon/overview.js";
import { baseName, words } from "../text/format.js";
import { computed } from "../vendor/vendor.js";
import { href } from "./routes.js";
import { stored } from "./stored.js";

/** @typedef {import("../daemon/overview.js").Overview} Overview */
/** @typedef {{title: string, folder?: string, path: string}} News */

/** More news than this at once becomes one notification. */
const MAX_AT_ONCE = 3;

const choice = stored("notifications", "off");
export const notifies = computed(() => choice.value === "on" && globalThis.Notification?.permission === "granted");

/** @param {boolean} isWanted */
export async function setNotifications(isWanted) {
  choice.value = "off";
  if (!isWanted) return;
  if ((await globalThis.Notification?.requestPermission()) !== "granted") {
    throw new Error("The browser does not allow notifications from this page. Allow them in its site settings.");
  }
  try {
    show({ title: "Notifications are on", path: "/" });
  } catch {
    throw new Error("This browser shows no notifications from an open page. Use [notify] in agentd's settings.");
  }
  choice.value = "on";
}

export function watchForNews() {
  /** @type {Overview | undefined} */
  let before;
  overview.subscribe((now) => {
    const news = before && now ? newsBetween(before, now) : [];
    before = now;
    if (!notifies.value || (!document.hidden && document.hasFocus())) return;
    if (news.length > MAX_AT_ONCE) show({ title: `${news.length} things are new in the Inbox`, path: "/" });
    else news.forEach(show);
  });
}

/**
 * A notification may show on a locked screen, so it names only the kind of news and the project.
 * @param {Overview} before
 * @param {Overview} now
 * @returns {News[]}
 */
function newsBetween(before, now) {
  const asked = now.approvals
    .filter(({ approvalId }) => !before.approvals.some((old) => old.approvalId === approvalId))
    .map((approval) => ({
      title: approval.kind === "question" ? "A question waits for you" : "An approval waits for you",
      folder: now.sessions.find((session) => session.sessionId === approval.sessionId)?.cwd,
      path: `/inbox/${approval.approvalId}`,
    }));

  const runs = now.runs
    .filter((run) => !run.parent && (hasEnded(run) || run.status === "paused"))
    .filter((run) => before.runs.find((old) => old.runId === run.runId)?.status !== run.status)
    .map((run) => ({ title: `Run ${run.status}`, folder: run.cwd, path: `/run/${run.runId}` }));

  const sessions = now.sessions
    .filter((session) => isTopLevel(session) && ["idle", "paused"].includes(session.status))
    .filter((session) => {
      const old = before.sessions.find(({ sessionId }) => sessionId === session.sessionId);
      const hasWorked = old?.usage?.outputTokens !== session.usage?.outputTokens;
      return (old?.status ?? "idle") !== session.status || (session.lastTurn && hasWorked);
    })
    .map((session) => ({
      title: `Turn ${session.status === "paused" ? "paused" : words(session.lastTurn ?? "completed")}`,
      folder: session.cwd,
      path: `/session/${session.sessionId}`,
    }));
  return [...asked, ...runs, ...sessions];
}

/** @param {News} news */
function show({ title, folder, path }) {
  // The tag keeps several open tabs from each showing the same news.
  const notification = new Notification(title, {
    body: folder && baseName(folder),
    tag: title + path,
    icon: "icon.svg",
  });
  notification.onclick = () => {
    location.hash = href(path);
    focus();
    notification.close();
  };
}
