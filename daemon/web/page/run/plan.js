// The Plan screen: has an agent draft tasks for a goal, lets the user edit them, and starts them.

import { call, listAll } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { projects } from "../daemon/overview.js";
import { useFirst } from "../review/first.js";
import { href, route, setQuery } from "../shell/routes.js";
import { Markdown } from "../text/markdown.js";
import { visible } from "../text/visible.js";
import { Badge } from "../ui/badge.js";
import { Button } from "../ui/button.js";
import { Page, Section } from "../ui/page.js";
import { Empty, Loaded } from "../ui/states.js";
import { html, useState } from "../vendor/vendor.js";
import { Drafting, GoalForm } from "./drafting.js";
import { canDraw, Graph } from "./graph.js";
import { useTaskEvents } from "./live.js";
import { Standing, standingOf } from "./look.js";
import { StartDialog } from "./start.js";
import { TaskEditor } from "./task-editor.js";

/** What the address has in place of a plan's id for all of the project's pending tasks, and of a task's for a new one. */
const ALL = "all";
const NEW = "new";
const FIRST_TASKS = 50;

/** @typedef {{plans: Api.Plan[], plan?: Api.PlanDetail, tasks: Api.Task[]}} Planned */

/** @param {ScreenProps} props */
export function PlanScreen({ query }) {
  const cwd = query.cwd ?? projects.value.at(0);
  return html`<${Page}
    title="Plan"
    subtitle="An agent studies the code and drafts tasks with checks. Nothing runs until you start it."
    back=${{ href: "#/runs", label: "Runs" }}
  >
    ${
      cwd && query.session
        ? html`<${Drafting} key=${query.session} cwd=${cwd} sessionId=${query.session} />`
        : html`<${GoalForm} cwd=${cwd} />${cwd && html`<${Plans} key=${cwd} cwd=${cwd} planId=${query.plan} />`}`
    }
  <//>`;
}

/** @param {{cwd: string, planId?: string}} props Without `planId`, the latest plan is shown. */
function Plans({ cwd, planId }) {
  const load = useLoad(async () => {
    const { plans } = await call("plan/list", { cwd });
    if (planId === ALL || (!planId && plans.length === 0)) {
      return { plans, tasks: await listAll("task/list", { cwd, status: "pending", limit: 1000 }, "tasks") };
    }
    const plan = await call("plan/get", { cwd, planId });
    return { plans, plan, tasks: plan.tasks };
  }, [planId]);
  useTaskEvents({ cwd }, load.reload, /^(task|plan|run)\./);
  return html`<${Loaded} of=${load}>
    ${(/** @type {Planned} */ planned) => html`<${Plan} cwd=${cwd} ...${planned} onChange=${load.reload} />`}
  <//>`;
}

/** @param {Planned & {cwd: string, onChange: () => void}} props */
function Plan({ cwd, plans, plan, tasks: all, onChange }) {
  const [isStarting, setStarting] = useState(false);
  const { query } = route.value;
  const tasks = all.filter((task) => !task.step);
  const [first, more] = useFirst(tasks, FIRST_TASKS, "task");
  const pending = tasks.filter((task) => task.status === "pending");
  const link = (/** @type {{taskId: string}} */ { taskId }) => href("/plan", { ...query, cwd, task: taskId });
  const edited = tasks.find((task) => task.taskId === query.task);

  const picker = html`<select
    aria-label="Plan to show"
    value=${plan?.planId ?? ALL}
    onChange=${(/** @type {InputOf<HTMLSelectElement>} */ event) => setQuery({ cwd, plan: event.currentTarget.value })}
  >
    ${plans.map(({ planId, title }) => html`<option value=${planId}>${title}</option>`)}
    <option value=${ALL}>All pending tasks</option>
  </select>`;
  const actions = html`
    <${Button} icon="plus" needs="task/create" onClick=${() => setQuery({ cwd, task: NEW })}>Add a task<//>
    <${Button} kind="primary" icon="play" needs="task/run" disabled=${pending.length === 0} onClick=${() => setStarting(true)}>
      Start
    <//>
  `;
  const isDrawn = tasks.some((task) => task.dependsOn) && canDraw(tasks);

  return html`
    ${
      plans.length > 0 &&
      html`<div class="plan-about"><${Section} title=${plan?.title ?? "All pending tasks"} actions=${picker}>
        ${plan && (plan.text || plan.criteria.length > 0) && html`<${About} plan=${plan} />`}
      <//></div>`
    }
    <${Section} title="Tasks" count=${tasks.length} actions=${actions}>
      ${tasks.length === 0 && html`<${Empty} icon="run" title="No tasks yet">Draft a plan from a goal, or add a task yourself.<//>`}
      ${isDrawn && html`<${Graph} tasks=${tasks} standing=${standingOf} link=${link} />`}
      ${
        tasks.length > 0 &&
        html`<ul class="card plan-tasks">
          ${first.map((task) => html`<${TaskRow} key=${task.taskId} ...${{ task, tasks, cwd, onChange }} />`)}
        </ul>`
      }
      ${more}
    <//>
    ${
      (edited || query.task === NEW) &&
      html`<${TaskEditor}
        key=${query.task}
        ...${{ cwd, tasks }}
        planId=${plan?.planId}
        taskId=${edited?.taskId}
        onClose=${() => {
          setQuery({ task: undefined });
          onChange();
        }}
      />`
    }
    ${
      isStarting &&
      html`<${StartDialog}
        cwd=${cwd}
        taskIds=${plan ? pending.map((task) => task.taskId) : []}
        onClose=${() => setStarting(false)}
      />`
    }
  `;
}

/** @param {{plan: Api.PlanDetail}} props */
function About({ plan: { text, criteria, createdBy } }) {
  return html`<div class="card pad stack">
    ${text && html`<${Markdown} text=${text} />`}
    ${
      criteria.length > 0 &&
      html`<h3>It is done when</h3>
        <ul class="review-bullets">${criteria.map((criterion) => html`<li>${criterion}</li>`)}</ul>`
    }
    ${createdBy && html`<p><a href=${href(`/session/${createdBy}`)}>How the agent drafted it</a></p>`}
  </div>`;
}

/** @param {{task: Api.Task, tasks: Api.Task[], cwd: string, onChange: () => void}} props */
function TaskRow({ task, tasks, cwd, onChange }) {
  const { taskId, title, status, verify, runId } = task;
  const needs = tasks.filter((other) => task.dependsOn?.includes(other.taskId));
  const isSkipped = status === "skipped";
  const toggle = async () => {
    await call("task/update", { cwd, taskId, status: isSkipped ? "pending" : "skipped" });
    onChange();
  };
  return html`<li class=${isSkipped ? "plan-skipped" : ""}>
    <div class="grow stack">
      <div class="row">
        <strong class="review-wrap">${title}</strong>
        ${task.name && html`<${Badge}>${task.name}<//>`}
        ${status !== "pending" && html`<${Standing} value=${standingOf(task)} />`}
      </div>
      ${verify ? html`<code class="proof-command">${visible(verify)}</code>` : html`<span class="muted small">No check of its own</span>`}
      ${needs.length > 0 && html`<span class="muted small review-wrap">After ${needs.map((need) => need.name ?? need.title).join(", ")}</span>`}
    </div>
    <div class="row">
      ${runId && html`<a class="button quiet" href=${href(`/run/${runId}`, { task: taskId })}>Its run</a>`}
      ${
        (status === "pending" || isSkipped) &&
        html`<${Button} kind="quiet" needs="task/update" aria-label="${isSkipped ? "Put back" : "Skip"} ${title}" onClick=${toggle}>
          ${isSkipped ? "Put back" : "Skip"}
        <//>`
      }
      ${
        status !== "completed" &&
        html`<${Button} icon="edit" needs="task/update" aria-label="Edit ${title}" onClick=${() => setQuery({ cwd, task: taskId })}>
          Edit
        <//>`
      }
    </div>
  </li>`;
}
