// The Inbox: what waits for a person, what runs and what has ended, in all projects.

import {
  hasEnded,
  isTopLevel,
  latestFirst,
  overview,
  overviewError,
  paused,
  reloadOverview,
} from "../daemon/overview.js";
import { Page, Section } from "../ui/page.js";
import { Empty, Loaded, Note } from "../ui/states.js";
import { html } from "../vendor/vendor.js";
import { ApprovalCard } from "./approval.js";
import { NewPlan, NewSession, WorkRows } from "./rows.js";

const MAX_ENDED = 12;

/** @param {ScreenProps} props `id` names a request to bring into view. */
export function InboxScreen({ id }) {
  const load = { value: overview.value, error: overviewError.value, reload: reloadOverview };
  return html`<${Page} title="Inbox" subtitle="All projects" actions=${html`<${NewPlan} /><${NewSession} />`}>
    <${Loaded} of=${load}>${(/** @type {object} */ value) => html`<${Inbox} ...${value} wanted=${id} />`}<//>
  <//>`;
}

/** @param {import("../daemon/overview.js").Overview & {wanted: string}} props */
function Inbox({ approvals, sessions, runs, wanted }) {
  const ownSessions = sessions.filter(isTopLevel);
  const ownRuns = runs.filter((run) => !run.parent);
  // The order of running work must not change each time that one of them does something.
  const running = [
    ...ownRuns.filter((run) => !hasEnded(run) && !paused.value.includes(run)),
    ...ownSessions.filter((session) => session.status === "running"),
  ].sort((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
  const ended = latestFirst([
    ...ownRuns.filter(hasEnded),
    ...ownSessions.filter((session) => session.status === "idle" && session.lastTurn),
  ]);
  const waiting = approvals.length + paused.value.length;
  const isWanted = (/** @type {Api.Approval} */ approval) => wanted !== "" && approval.approvalId.startsWith(wanted);

  if (waiting + running.length + ended.length === 0) {
    return html`<div class="card"><${Empty} title="No work yet">
      Start a session or plan a run, here or with <code>agentctl</code>. What needs you will wait on this screen.
    <//></div>`;
  }
  return html`
    ${wanted && !approvals.some(isWanted) && html`<${Note} tone="good">That request has been answered.<//>`}
    <${Section} title="Waiting for you" count=${waiting}>
      ${waiting === 0 && html`<div class="card"><${Empty} icon="check" title="Nothing needs you" /></div>`}
      ${approvals.map(
        (approval) =>
          html`<${ApprovalCard} key=${approval.approvalId} approval=${approval} isWanted=${isWanted(approval)} />`,
      )}
      <${WorkRows} work=${paused.value} />
    <//>
    ${
      running.length > 0 &&
      html`<${Section} title="Running" count=${running.length}>
      <${WorkRows} work=${running} />
    <//>`
    }
    ${ended.length > 0 && html`<${Section} title="Ended"><${WorkRows} work=${ended.slice(0, MAX_ENDED)} /><//>`}
  `;
}
