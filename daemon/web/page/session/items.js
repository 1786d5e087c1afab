// Draws a transcript's prompts, replies, remarks and ends of turns.

import { call } from "../daemon/connection.js";
import { href } from "../shell/routes.js";
import { cost, plural } from "../text/format.js";
import { Markdown } from "../text/markdown.js";
import { message } from "../text/message.js";
import { visible } from "../text/visible.js";
import { Badge } from "../ui/badge.js";
import { Button } from "../ui/button.js";
import { Icon } from "../ui/icon.js";
import { LineCounts } from "../ui/line-counts.js";
import { Note } from "../ui/states.js";
import { html, useMemo } from "../vendor/vendor.js";
import { Call, Fold, Output } from "./call.js";

/** @typedef {import("./transcript.js").Item} Item */

const MAX_LISTED_FILES = 8;
const REMARK_ICONS = { good: "check", bad: "x", warn: "alert", neutral: "info", accent: "info" };

/** @type {Record<Api.Validation, [Tone, string]>} */
const VALIDATIONS = {
  passed: ["good", "checks passed"],
  failed: ["bad", "checks failed"],
  preexisting: ["warn", "checks failed before too"],
  notValidated: ["neutral", "no check ran"],
};

/** @param {{transcript: import("./transcript.js").Transcript, session: Api.Session, subagents: Api.Session[]}} props */
export function Items({ transcript, session, subagents }) {
  const { items, outputs, reply, queued } = transcript;
  const rows = items.map((item) => {
    const live = item.type === "call" && item.stage !== "ended" ? outputs.get(item.callId)?.text : undefined;
    const agent = item.type === "call" ? subagents.find((one) => one.sessionId === item.agentId) : undefined;
    return html`<${Row} key=${item.key} item=${item} session=${session} live=${live} agent=${agent} />`;
  });
  return html`
    ${rows}
    ${reply && html`<${Reply} text=${reply.text.text} reasoning=${reply.reasoning.text} />`}
    ${queued.map((prompt) => html`<${Queued} key=${prompt.messageId} prompt=${prompt} session=${session} />`)}
  `;
}

/** @param {{item: Item, session: Api.Session, live?: string, agent?: Api.Session}} props */
function Row({ item, session, live, agent }) {
  return useMemo(() => {
    const view = draw();
    return item.isRewound ? html`<div class="rewound">${view}</div>` : view;
  }, [item, live, agent]);

  function draw() {
    switch (item.type) {
      case "prompt":
        return html`<div class="prompt">
          <p class="verbatim">${item.text}</p>
          ${item.attachments?.map((name) => html`<${Badge}>${name}<//>`)}
        </div>`;
      case "reply":
        return html`<${Reply} text=${item.text} reasoning=${item.reasoning} />`;
      case "call":
        return html`<${Call} call=${item} live=${live} agent=${agent} />`;
      case "remark":
        return html`<${Remark} tone=${item.tone} text=${item.text} details=${item.details} />`;
      case "end":
        return html`<${End} turn=${item.event} session=${session} />`;
    }
  }
}

/** @param {{text: string, reasoning?: string}} props */
function Reply({ text, reasoning }) {
  const heading = html`<${Icon} name="dot" /><span class="muted">Reasoning</span>`;
  return html`
    ${reasoning && html`<${Fold} heading=${heading}>${() => html`<p class="muted verbatim">${reasoning}</p>`}<//>`}
    ${text.trim() && html`<div class="reply"><${Markdown} text=${text} /></div>`}
  `;
}

/** @param {{prompt: EventOf<"prompt.queued">, session: Api.Session}} props */
function Queued({ prompt, session }) {
  const withdraw = () => call("session/cancel", { sessionId: session.sessionId, turnId: prompt.turnId });
  const isBehind = session.queuedTurnIds?.includes(prompt.turnId ?? "");
  return html`<div class="prompt queued">
    <p class="verbatim">${prompt.text}</p>
    <div class="row small muted">
      <span class="grow">${isBehind ? "Queued for after this turn" : "The model gets this at its next step"}</span>
      ${isBehind && html`<${Button} kind="quiet" needs="session/cancel" onClick=${withdraw}>Withdraw<//>`}
    </div>
  </div>`;
}

/** @param {import("./remarks.js").Words} props */
function Remark({ tone, text, details }) {
  const heading = html`<span class="remark tone-${tone}">
    <${Icon} name=${REMARK_ICONS[tone]} /><span>${message(text)}</span>
  </span>`;
  if (!details?.trim()) return html`<div class="step">${heading}</div>`;
  return html`<${Fold} heading=${heading}>${() => html`<${Output} text=${details} />`}<//>`;
}

/** @param {{turn: EventOf<"turn.finished">, session: Api.Session}} props */
function End({ turn, session }) {
  const { files = [], validation } = turn;
  const [tone, verdict] = (validation && VALIDATIONS[validation]) ?? [];
  const review = href(`/session/${session.sessionId}/review`, { turn: turn.turnId });
  return html`
    ${turn.error && html`<${Note} tone="bad"><span class="verbatim">${message(turn.error)}</span><//>`}
    ${
      files.length > 0 &&
      html`<div class="card changed">
        <div class="row">
          <strong>Changed ${plural(files.length, "file")}</strong>
          <span class="grow">${verdict && html`<${Badge} tone=${tone}>${verdict}<//>`}</span>
          ${!session.runId && html`<a href=${review}>Review this turn</a>`}
        </div>
        <ul>
          ${files
            .slice(0, MAX_LISTED_FILES)
            .map(
              (file) => html`<li><span class="mono grow">${visible(file.path)}</span><${LineCounts} ...${file} /></li>`,
            )}
          ${files.length > MAX_LISTED_FILES && html`<li class="muted">and ${files.length - MAX_LISTED_FILES} more</li>`}
        </ul>
      </div>`
    }
    <p class="turn-end">Turn ${turn.status} · ${cost(turn.treeUsage ?? turn.usage)}</p>
  `;
}
