// A run's tasks, as a graph or as a list. A graph that is too large to read is only listed.

import { useFirst } from "../review/first.js";
import { href, route } from "../shell/routes.js";
import { sentence, words } from "../text/format.js";
import { Section, Tabs } from "../ui/page.js";
import { Empty } from "../ui/states.js";
import { html, useState } from "../vendor/vendor.js";
import { canDraw, Graph } from "./graph.js";
import { lookOf, Standing } from "./look.js";

const FIRST_TASKS = 30;
/** What needs a look comes first in a list. */
const URGENCY = ["bad", "warn", "accent"];

/** @param {import("./graph.js").TaskViewProps} props */
export function Tasks(props) {
  const { path, query } = route.value;
  const { tasks } = props;
  const isDrawable = canDraw(tasks);
  const isDrawn = isDrawable && query.view !== "list";
  const items = [
    { label: "Graph", href: href(path, { ...query, view: undefined }), current: isDrawn },
    { label: "List", href: href(path, { ...query, view: "list" }), current: !isDrawn },
  ];
  const choice = isDrawable
    ? html`<${Tabs} label="How the tasks are shown" items=${items} />`
    : html`<span class="muted small">This graph is too large to draw.</span>`;

  return html`<${Section} title="Tasks" count=${tasks.length} actions=${tasks.length > 0 && choice}>
    ${
      tasks.length === 0
        ? html`<${Empty} icon="run" title="No tasks">This run has no task, or a later run has taken its tasks.<//>`
        : html`<${isDrawn ? Graph : TaskList} ...${props} />`
    }
  <//>`;
}

/** @param {import("./graph.js").TaskViewProps} props */
function TaskList({ tasks, standing, link }) {
  const [filter, setFilter] = useState("");
  const needle = filter.trim().toLowerCase();
  const byId = new Map(tasks.map((task) => [task.taskId, task]));
  const rows = tasks
    .map((task) => ({ task, state: standing(task) }))
    .filter(({ task, state }) => `${task.title} ${task.name ?? ""} ${words(state)}`.toLowerCase().includes(needle));
  const rank = (/** @type {{state: string}} */ { state }) => {
    const position = state === "blocked" ? -1 : URGENCY.indexOf(lookOf(state).tone);
    return position < 0 ? URGENCY.length : position;
  };
  const [first, more] = useFirst(
    rows.sort((one, other) => rank(one) - rank(other)),
    FIRST_TASKS,
    "task",
  );

  const about = (/** @type {Api.Task} */ { waiting, reason, dependsOn = [] }) => {
    const needs = dependsOn.flatMap((id) => byId.get(id)?.name ?? byId.get(id)?.title ?? []);
    return sentence(waiting ?? reason ?? (needs.length > 0 ? `after ${needs.join(", ")}` : ""));
  };
  return html`<div class="card run-list">
    <input
      type="search"
      aria-label="Filter the tasks"
      placeholder="Filter by title, name or status"
      value=${filter}
      onInput=${(/** @type {InputOf<HTMLInputElement>} */ event) => setFilter(event.currentTarget.value)}
    />
    <ul>
      ${first.map(
        ({ task, state }) => html`<li key=${task.taskId}>
          <a href=${link(task)}>
            <span class="run-list-title truncate">${task.title}${task.name && html` <span class="muted small mono">${task.name}</span>`}</span>
            <span class="muted small truncate">${about(task)}</span>
            <${Standing} value=${state} />
          </a>
        </li>`,
      )}
    </ul>
    ${rows.length === 0 && html`<p class="pad muted">No task matches.</p>`}
    ${more}
  </div>`;
}
