// The ways to answer a request.

import { isDevice } from "../daemon/access.js";
import { call } from "../daemon/connection.js";
import { useAction } from "../daemon/hooks.js";
import { CONFLICT, hasCode } from "../daemon/link.js";
import { reloadOverview } from "../daemon/overview.js";
import { visible } from "../text/visible.js";
import { Button } from "../ui/button.js";
import { Failure } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { html, useState } from "../vendor/vendor.js";

const WORDING = {
  permission: { yes: "Allow", no: "Deny", note: "What to do instead (optional)" },
  plan: { yes: "Accept the plan", no: "Reject", note: "What to change (optional)" },
  changes: { yes: "Keep the changes", no: "Take them back", note: "Why not (optional)" },
  gate: { yes: "Approve", no: "Reject", note: "Why not (optional)" },
};

/** @typedef {(decision: Api.Decision, message?: string) => void} Answer */
/** @typedef {{approval: Api.Approval, busy: boolean, answer: Answer}} Props */

/** @param {{approval: Api.Approval}} props */
export function Answers({ approval }) {
  const { busy, error, run } = useAction();
  const [isAnswered, setAnswered] = useState(false);

  /** @type {Answer} */
  const answer = (decision, message) =>
    run(async () => {
      try {
        await call("approval/answer", { approvalId: approval.approvalId, decision, message: message || undefined });
      } catch (failure) {
        if (!hasCode(failure, CONFLICT)) throw failure;
        toast("That request had been answered already, so your answer was not used.", "warn");
      }
      setAnswered(true);
      reloadOverview();
    });

  const Form = approval.kind === "question" ? Reply : Verdict;
  return html`
    <${Failure} error=${error} />
    <${Form} approval=${approval} busy=${busy || isAnswered} answer=${answer} />
  `;
}

/** @param {Props} props */
function Verdict({ approval, busy, answer }) {
  const [note, setNote] = useState("");
  const wording = WORDING[/** @type {keyof typeof WORDING} */ (approval.kind)] ?? WORDING.permission;
  // The other two answers save rules, which a paired device may not do.
  const { always = [], forSession } = isDevice() ? { forSession: undefined } : approval;
  const deny = (/** @type {Event} */ event) => {
    event.preventDefault();
    answer("deny", note.trim());
  };

  return html`<fieldset class="answers" disabled=${busy} onClickCapture=${ignoreRepeat}>
    <div class="row">
      <${Button} kind="primary" icon="check" onClick=${() => answer("allow")}>${wording.yes}<//>
      ${forSession && html`<${Button} onClick=${() => answer("session")}>Allow for this session<//>`}
      ${always.length > 0 && html`<${Button} onClick=${() => answer("always")}>Always allow<//>`}
    </div>
    <form class="answer-form" onSubmit=${deny}>
      <${Line} label=${wording.note} value=${note} onInput=${setNote} />
      <${Button} kind="danger" type="submit">${approval.kind === "plan" && note ? "Ask for changes" : wording.no}<//>
    </form>
    ${
      (forSession || always.length > 0) &&
      html`<p class="small muted terms">
        ${forSession && `“For this session” allows ${forSession.label}. `}
        ${always.length > 0 && html`“Always” saves ${always.map((rule) => html`<code>${visible(rule)}</code> `)}`}
      </p>`
    }
  </fieldset>`;
}

/** @param {Props} props */
function Reply({ approval, busy, answer }) {
  const [text, setText] = useState("");
  const { choices = [] } = approval;
  const send = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (text.trim()) answer("allow", text.trim());
  };

  return html`<fieldset class="answers stacked" disabled=${busy} onClickCapture=${ignoreRepeat}>
    ${
      choices.length > 0 &&
      html`<div class="row">
        ${choices.map(
          (choice) => html`<${Button} class="choice" onClick=${() => answer("allow", choice)}>${visible(choice)}<//>`,
        )}
      </div>`
    }
    <form class="answer-form" onSubmit=${send}>
      <${Line} label=${choices.length > 0 ? "Another answer" : "Your answer"} value=${text} onInput=${setText} />
      <${Button} kind="primary" type="submit" disabled=${!text.trim()}>Answer<//>
      <${Button} kind="quiet" onClick=${() => answer("deny")}>Decline<//>
    </form>
  </fieldset>`;
}

/** @param {{label: string, value: string, onInput: (text: string) => void}} props */
function Line({ label, value, onInput }) {
  const change = (/** @type {InputOf<HTMLInputElement>} */ event) => onInput(event.currentTarget.value);
  return html`<input aria-label=${label} placeholder=${label} value=${value} onInput=${change} />`;
}

/**
 * The second half of a double click could answer the request that has just moved into this one's place.
 * @param {MouseEvent} event
 */
function ignoreRepeat(event) {
  if (event.detail < 2 || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  event.stopPropagation();
}
