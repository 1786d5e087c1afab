// Which screen an address shows.

import { RunsScreen, SessionsScreen } from "../inbox/lists.js";
import { InboxScreen } from "../inbox/screen.js";
import { RunReviewScreen } from "../review/of-run.js";
import { SessionReviewScreen } from "../review/of-session.js";
import { PlanScreen } from "../run/plan.js";
import { RunScreen } from "../run/screen.js";
import { NewSessionScreen } from "../session/new.js";
import { SessionScreen } from "../session/screen.js";
import { SpendingScreen } from "../spending/screen.js";
import { Page } from "../ui/page.js";
import { Empty, Failure } from "../ui/states.js";
import { html, useErrorBoundary } from "../vendor/vendor.js";

/** @type {{pattern: RegExp, section: string, component: (props: ScreenProps) => Children}[]} */
const SCREENS = [
  { pattern: /^\/(?:inbox(?:\/([^/]+))?)?$/, section: "/", component: InboxScreen },
  { pattern: /^\/runs$/, section: "/runs", component: RunsScreen },
  { pattern: /^\/plan$/, section: "/runs", component: PlanScreen },
  { pattern: /^\/run\/([^/]+)$/, section: "/runs", component: RunScreen },
  { pattern: /^\/run\/([^/]+)\/review$/, section: "/runs", component: RunReviewScreen },
  { pattern: /^\/sessions$/, section: "/sessions", component: SessionsScreen },
  { pattern: /^\/sessions\/new$/, section: "/sessions", component: NewSessionScreen },
  { pattern: /^\/session\/([^/]+)$/, section: "/sessions", component: SessionScreen },
  { pattern: /^\/session\/([^/]+)\/review$/, section: "/sessions", component: SessionReviewScreen },
  { pattern: /^\/spending$/, section: "/spending", component: SpendingScreen },
];

/**
 * The address of the navigation's link under which a view belongs.
 * @param {string} path
 */
export function sectionOf(path) {
  return find(path)?.section;
}

/** @param {{path: string, query: ScreenProps["query"]}} props */
export function Screen({ path, query }) {
  const screen = find(path);
  if (!screen) {
    return html`<${Page} title="No such view">
      <${Empty} icon="search" title="Nothing is at this address"><a href="#/">Go to the Inbox</a><//>
    <//>`;
  }
  const id = path.match(screen.pattern)?.[1] ?? "";
  return html`<${Boundary} key=${path}><${screen.component} id=${id} query=${query} /><//>`;
}

/**
 * Keeps a fault in one screen from taking the navigation with it.
 * @param {{children: Children}} props
 */
function Boundary({ children }) {
  const [error] = useErrorBoundary((caught) => reportError(caught));
  if (!error) return children;
  return html`<${Page} title="This view cannot be shown">
    <${Failure} error=${error} retry=${() => location.reload()} />
  <//>`;
}

/** @param {string} path */
function find(path) {
  return SCREENS.find((screen) => screen.pattern.test(path));
}
