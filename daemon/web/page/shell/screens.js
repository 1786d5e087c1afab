// Which screen an address shows. A screen's code is fetched when it is first needed.

import { epoch } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { Page } from "../ui/page.js";
import { Empty, Failure, Loading } from "../ui/states.js";
import { html, useEffect, useErrorBoundary } from "../vendor/vendor.js";

/** @typedef {{pattern: RegExp, section: string, load: () => Promise<(props: ScreenProps) => Children>}} Entry */

/** @type {Entry[]} */
const SCREENS = [
  entry(/^\/(?:inbox(?:\/([^/]+))?)?$/, "/", async () => (await import("../inbox/screen.js")).InboxScreen),
  entry(/^\/runs$/, "/runs", async () => (await import("../inbox/lists.js")).RunsScreen),
  entry(/^\/plan$/, "/runs", async () => (await import("../run/plan.js")).PlanScreen),
  entry(/^\/run\/([^/]+)$/, "/runs", async () => (await import("../run/screen.js")).RunScreen),
  entry(/^\/run\/([^/]+)\/review$/, "/runs", async () => (await import("../review/screen.js")).RunReviewScreen),
  entry(/^\/sessions$/, "/sessions", async () => (await import("../inbox/lists.js")).SessionsScreen),
  entry(/^\/sessions\/new$/, "/sessions", async () => (await import("../session/new.js")).NewSessionScreen),
  entry(/^\/session\/([^/]+)$/, "/sessions", async () => (await import("../session/screen.js")).SessionScreen),
  entry(/^\/session\/([^/]+)\/review$/, "/sessions", async () => {
    return (await import("../review/screen.js")).SessionReviewScreen;
  }),
  entry(/^\/spending$/, "/spending", async () => (await import("../spending/screen.js")).SpendingScreen),
];

/**
 * The address of the navigation's link under which a view belongs.
 * @param {string} path
 */
export function sectionOf(path) {
  return find(path)?.section;
}

/**
 * Starts to fetch a view's code, so that this overlaps with logging in.
 * @param {string} path
 */
export function preload(path) {
  // The screen reports a failure when it is to be shown.
  find(path)
    ?.load()
    .catch(() => {});
}

/** @param {{path: string, query: ScreenProps["query"]}} props */
export function Screen({ path, query }) {
  const screen = find(path);
  const code = useLoad(async () => screen?.load(), [screen]);
  // A browser never fetches a module again that it once failed to get, so the next connection needs a new page.
  const hasFailed = code.error !== undefined;
  useEffect(() => {
    if (!hasFailed) return;
    const failedIn = epoch.peek();
    return epoch.subscribe((now) => now > failedIn && location.reload());
  }, [hasFailed]);

  if (!screen) {
    return html`<${Page} title="No such view">
      <${Empty} icon="search" title="Nothing is at this address"><a href="#/">Go to the Inbox</a><//>
    <//>`;
  }
  if (code.error) return html`<${Broken} error=${code.error} />`;
  if (!code.value) return html`<${Loading} />`;
  const id = path.match(screen.pattern)?.[1] ?? "";
  return html`<${Boundary} key=${path}><${code.value} id=${id} query=${query} /><//>`;
}

/**
 * Keeps a fault in one screen from taking the navigation with it.
 * @param {{children: Children}} props
 */
function Boundary({ children }) {
  const [error] = useErrorBoundary((caught) => reportError(caught));
  return error ? html`<${Broken} error=${error} />` : children;
}

/** @param {{error: Error}} props */
function Broken({ error }) {
  return html`<${Page} title="This view cannot be shown">
    <${Failure} error=${error} retry=${() => location.reload()} />
  <//>`;
}

/** @param {string} path */
function find(path) {
  return SCREENS.find((screen) => screen.pattern.test(path));
}

/**
 * @param {Entry["pattern"]} pattern
 * @param {Entry["section"]} section
 * @param {Entry["load"]} load
 */
function entry(pattern, section, load) {
  return { pattern, section, load };
}
