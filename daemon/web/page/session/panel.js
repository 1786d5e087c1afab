// A session's todos, subagents and settings: beside the transcript if there is room, and else folded above the prompt.

import { statusOf } from "../inbox/rows.js";
import { href } from "../shell/routes.js";
import { plural, tokenCounts, words } from "../text/format.js";
import { visible } from "../text/visible.js";
import { Status } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { html, signal } from "../vendor/vendor.js";
import { Fold } from "./call.js";

/** @typedef {{session: Api.Session, brief?: Api.Brief, subagents: Api.Session[]}} Props */

const TODO_ICONS = { completed: "check", in_progress: "play", pending: "circle" };

const wide = matchMedia("(min-width: 1180px)");
export const hasRoomForPanel = signal(wide.matches);
wide.addEventListener("change", () => {
  hasRoomForPanel.value = wide.matches;
});

/** @param {Props} props */
export function Panel({ session, brief, subagents }) {
  const { todos = [], jobs = [] } = brief ?? {};
  const usage = brief?.treeUsage ?? session.usage;
  const facts = [
    ["Folder", session.cwd.split(/(?<=\/)/).map((part) => [visible(part), html`<wbr />`])],
    ["Branch", session.worktree?.branch],
    ["Mode", words(session.permissionMode)],
    ["Effort", session.effort],
    ["Tokens", usage && tokenCounts(usage)],
  ];
  return html`<div class="panel">
    <${List} title="Todos" rows=${todos.map(
      (todo) => html`<li class="todo ${todo.status}">
        <${Icon} name=${TODO_ICONS[todo.status]} />
        <span>${todo.content}<span class="sr-only">, ${words(todo.status)}</span></span>
      </li>`,
    )} />
    <${List} title="Subagents" rows=${subagents.map(
      (agent) => html`<li>
        <a class="grow truncate" href=${href(`/session/${agent.sessionId}`)}>${agent.name ?? agent.title}</a>
        <${Status} value=${statusOf(agent)} />
      </li>`,
    )} />
    <${List} title="In the background" rows=${jobs.map((job) => html`<li class="mono">${visible(job)}</li>`)} />
    <div>
      <h2>Details</h2>
      <dl>${facts.map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>
    </div>
  </div>`;
}

/** @param {Props} props */
export function FoldedPanel(props) {
  const { todos = [] } = props.brief ?? {};
  const done = todos.filter((todo) => todo.status === "completed").length;
  const parts = [
    todos.length > 0 && `${done} of ${plural(todos.length, "todo")} done`,
    props.subagents.length > 0 && plural(props.subagents.length, "subagent"),
  ];
  const summary = parts.filter(Boolean).join(" · ") || "Details";
  const heading = html`<${Icon} name="list" /><span class="grow truncate">${summary}</span>`;
  return html`<${Fold} heading=${heading}>
    ${() => html`<div class="folded-panel" tabindex="0"><${Panel} ...${props} /></div>`}
  <//>`;
}

/** @param {{title: string, rows: View[]}} props */
function List({ title, rows }) {
  return rows.length > 0 ? html`<div><h2>${title}</h2><ul>${rows}</ul></div>` : null;
}
