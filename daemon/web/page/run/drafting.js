// Asks for a goal, and follows the agent that drafts a plan for it.

import { call, listAll, newKey } from "../daemon/connection.js";
import { useAction, useFollow, useLoad } from "../daemon/hooks.js";
import { overview } from "../daemon/overview.js";
import { ApprovalCard } from "../inbox/approval.js";
import { go, href, setQuery } from "../shell/routes.js";
import { stored } from "../shell/stored.js";
import { Markdown } from "../text/markdown.js";
import { message } from "../text/message.js";
import { visible } from "../text/visible.js";
import { Button } from "../ui/button.js";
import { ProjectField } from "../ui/project-field.js";
import { Failure, Note } from "../ui/states.js";
import { html, useEffect, useState } from "../vendor/vendor.js";

/** How many of the agent's latest calls are shown. */
const LATEST_CALLS = 6;

/** The goal stays until a plan has come of it. */
const goal = stored("goal", "", "sessionStorage");

/** @param {{cwd?: string}} props */
export function GoalForm({ cwd }) {
  const [typed, setTyped] = useState(/** @type {string | undefined} */ (undefined));
  const folder = typed ?? cwd ?? "";
  const { busy, error, run } = useAction();

  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    run(async () => {
      const { sessionId } = await call("plan/draft", { cwd: folder, goal: goal.value, idempotencyKey: newKey() });
      go("/plan", { cwd: folder, session: sessionId });
    });
  };
  const showProject = () => folder && folder !== cwd && setQuery({ cwd: folder, plan: undefined });
  return html`<form class="card pad stack" onSubmit=${submit}>
    <div onChange=${showProject}><${ProjectField} value=${folder} onInput=${setTyped} /></div>
    <label class="field">
      <span>Goal</span>
      <textarea
        rows="3"
        required
        placeholder="What should be true when the work is done?"
        value=${goal.value}
        onInput=${(/** @type {InputOf<HTMLTextAreaElement>} */ event) => {
          goal.value = event.currentTarget.value;
        }}
      />
    </label>
    <${Failure} error=${error} />
    <div class="row"><${Button} type="submit" icon="agent" needs="plan/draft" busy=${busy}>Draft a plan<//></div>
  </form>`;
}

/** @param {{cwd: string, sessionId: string}} props */
export function Drafting({ cwd, sessionId }) {
  const [calls, setCalls] = useState(/** @type {string[]} */ ([]));
  const [state, setState] = useState(/** @type {EventOf<"turn.finished" | "turn.paused"> | undefined} */ (undefined));
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));
  /** @param {Api.Event[]} events */
  const onEvents = (events) => {
    for (const event of events) {
      if (event.type === "tool.started") setCalls((old) => [...old, event.title ?? event.name].slice(-LATEST_CALLS));
      else if (event.type === "turn.finished" || event.type === "turn.paused") setState(event);
      else if (event.type === "turn.started" || event.type === "turn.resumed") setState(undefined);
    }
  };
  useFollow("session/subscribe", { sessionId }, onEvents, setError);

  const end = state?.type === "turn.finished" ? state : undefined;
  const saved = useLoad(async () => {
    if (!end) return undefined;
    const plans = await listAll("plan/list", { cwd }, "plans");
    return { plan: plans.find((plan) => plan.createdBy === sessionId) };
  }, [end]);
  const planId = saved.value?.plan?.planId;
  useEffect(() => {
    if (!planId) return;
    goal.value = "";
    setQuery({ session: undefined, plan: planId });
  }, [planId]);

  const approvals = overview.value?.approvals.filter((approval) => approval.sessionId === sessionId) ?? [];
  const hasFailed = end && saved.value && !planId;
  return html`<div class="card pad stack">
      ${
        hasFailed
          ? html`<${Note} tone="warn">
              <span class="verbatim">The agent saved no plan. ${end.error && message(end.error)}</span>
            <//>
            ${end.answer && html`<${Markdown} text=${end.answer} />`}`
          : !error &&
            html`<div class="row" role="status"><i class="spinner" /><strong>The agent is drafting the plan…</strong></div>`
      }
      ${state?.type === "turn.paused" && html`<${Note} tone="warn">${message(state.message)}<//>`}
      ${!end && html`<ul class="plan-calls">${calls.map((title) => html`<li class="truncate">${visible(title)}</li>`)}</ul>`}
      <${Failure} error=${error ?? saved.error} />
      <div class="row">
        <a class="button" href=${href(`/session/${sessionId}`)}>${hasFailed ? "Answer it in its session" : "Open its session"}</a>
        ${
          end || error
            ? html`<a class="button" href=${href("/plan", { cwd })}>Back to the goal</a>`
            : html`<${Button} icon="stop" needs="session/cancel" onClick=${() => call("session/cancel", { sessionId })}>Stop<//>`
        }
      </div>
    </div>
    ${approvals.length > 0 && html`<h2>Waiting for you</h2>`}
    ${approvals.map((approval) => html`<${ApprovalCard} key=${approval.approvalId} approval=${approval} />`)}`;
}
