// The last line of a transcript: what the turn is doing, or why it is paused and how it goes on.

import { call } from "../daemon/connection.js";
import { useAction } from "../daemon/hooks.js";
import { message } from "../text/message.js";
import { Button } from "../ui/button.js";
import { Failure, Note } from "../ui/states.js";
import { html, useState } from "../vendor/vendor.js";

/** @type {Partial<Record<Api.Phase, string>>} */
const PHASES = { analyze: "Reading the request", plan: "Planning", validate: "Checking the changes" };

/** @param {{brief: Api.Brief}} props */
export function Progress({ brief: { session, paused, todos } }) {
  if (paused) return html`<${Paused} sessionId=${session.sessionId} pause=${paused} />`;
  if (session.status !== "running") return null;
  const todo = todos.find(({ status }) => status === "in_progress")?.activeForm;
  const doing = (session.phase && PHASES[session.phase]) || todo || "Working";
  return html`<p class="working" role="status"><i class="spinner" /><span class="truncate">${doing}…</span></p>`;
}

const KEY_ADVICE = "This page gets a shell's keys when you run `agentctl web` there. Do that, and then resume.";

/** @param {{sessionId: string, pause: Api.TurnPaused}} props */
function Paused({ sessionId, pause }) {
  const [budget, setBudget] = useState("");
  const { busy, error, run } = useAction();
  const change = (/** @type {InputOf<HTMLInputElement>} */ event) => setBudget(event.currentTarget.value);
  const resume = (/** @type {Event} */ event) => {
    event.preventDefault();
    run(() => call("session/resume", { sessionId, maxCost: budget ? Number(budget) : undefined }));
  };

  return html`
    <${Note} tone="warn" icon="pause">
      <form class="stack" onSubmit=${resume}>
        <p class="verbatim">${message(pause.message)}</p>
        ${pause.reason === "missingKey" && html`<p>${message(KEY_ADVICE)}</p>`}
        <div class="row">
          ${
            pause.reason === "budget" &&
            html`<input
              class="filter"
              type="number"
              min="0"
              step="any"
              aria-label="New budget in dollars"
              placeholder="New budget in $"
              value=${budget}
              onInput=${change}
            />`
          }
          <${Button} icon="play" type="submit" needs="session/resume" busy=${busy}>Resume<//>
        </div>
      </form>
    <//>
    <${Failure} error=${error} />
  `;
}
