// Where a person prompts a session, steers its turn or cancels it.

import { may } from "../daemon/access.js";
import { call, newKey } from "../daemon/connection.js";
import { useAction } from "../daemon/hooks.js";
import { stored } from "../shell/stored.js";
import { Button } from "../ui/button.js";
import { Failure, Note } from "../ui/states.js";
import { html, useMemo } from "../vendor/vendor.js";

/** @param {{session: Api.Session, onSent: () => void}} props */
export function Composer({ session, onSent }) {
  const { sessionId, turnId } = session;
  // A phone may drop the page while it sleeps.
  const draft = useMemo(() => stored(`draft.${sessionId}`, "", "sessionStorage"), [sessionId]);
  const text = draft.value;
  // If the answer is lost and the same text is sent again, the daemon takes it once.
  const idempotencyKey = useMemo(newKey, [text]);
  const { busy, error, run } = useAction();

  if (!may("session/prompt")) {
    return html`<${Note} icon="lock">
      A paired device can follow this session and answer it, but cannot prompt or stop it.
    <//>`;
  }
  if (session.runId && !turnId) return null;

  /** @param {Api.Delivery} delivery */
  const send = (delivery) =>
    run(async () => {
      if (!text.trim()) return;
      await call("session/prompt", { sessionId, text, delivery, options: { attended: true }, idempotencyKey });
      // What was typed in the meantime stays.
      if (draft.value.startsWith(text)) draft.value = draft.value.slice(text.length);
      onSent();
    });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    send(turnId ? "steer" : "queue");
  };
  const change = (/** @type {InputOf<HTMLTextAreaElement>} */ event) => {
    draft.value = event.currentTarget.value;
  };

  return html`
    <${Failure} error=${error} />
    <form class="composer card" onSubmit=${submit}>
      <textarea
        aria-label="Prompt"
        placeholder=${turnId ? "Steer this turn, or queue the next one" : "Ask for a change, or ask a question"}
        rows="1"
        value=${text}
        onInput=${change}
        onKeyDown=${submitOnEnter}
      />
      <div class="row">
        ${
          turnId &&
          html`<${Button} kind="quiet" icon="stop" onClick=${() => call("session/cancel", { sessionId, turnId })}>
          Cancel turn
        <//>`
        }
        <span class="grow" />
        ${turnId && html`<${Button} disabled=${!text.trim()} onClick=${() => send("queue")}>Queue<//>`}
        <${Button} kind="primary" type="submit" icon="send" busy=${busy} disabled=${!text.trim()}>
          ${turnId ? "Steer" : "Send"}
        <//>
      </div>
    </form>
  `;
}

/**
 * Enter sends, and Shift+Enter starts a line. A touch keyboard has no Shift+Enter, so there Enter starts a line.
 * @param {KeyboardEvent & InputOf<HTMLTextAreaElement>} event
 */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}
