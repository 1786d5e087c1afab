// One tool call in a transcript: a line that opens to what the call was given and what it did.

import { statusOf } from "../inbox/rows.js";
import { href } from "../shell/routes.js";
import { duration } from "../text/format.js";
import { Code } from "../text/highlight.js";
import { asPrinted, visible } from "../text/visible.js";
import { Badge, Status } from "../ui/badge.js";
import { FileDiff } from "../ui/file-diff.js";
import { Icon } from "../ui/icon.js";
import { LineCounts } from "../ui/line-counts.js";
import { html, useState } from "../vendor/vendor.js";

/** @typedef {import("./transcript.js").Call} CallItem */

/** How many lines of a running command's output are shown while its call is closed. */
const TAIL_LINES = 6;

/** @type {Partial<Record<Api.ToolKind, string>>} */
const ICONS = {
  read: "file",
  edit: "edit",
  delete: "x",
  move: "folder",
  search: "search",
  execute: "terminal",
  fetch: "globe",
  delegate: "agent",
  todo: "list",
};

/** @param {{call: CallItem, live?: string, agent?: Api.Session}} props `live` is its output so far. */
export function Call({ call, live, agent }) {
  // An approval or the todo list shows such a call.
  if ((call.onlyAsks || call.kind === "todo") && call.result?.status !== "error") return null;
  const heading = html`
    <${Icon} name=${(call.kind && ICONS[call.kind]) ?? "tool"} />
    <span class="mono truncate grow">${visible(call.title ?? "")}</span>
    <${Outcome} call=${call} />
  `;
  const tail = live && asPrinted(live).trimEnd().split("\n").slice(-TAIL_LINES).join("\n");
  return html`
    <${Fold} heading=${heading}>${() => html`<${Details} call=${call} live=${live} />`}<//>
    ${tail && html`<pre class="code tail">${visible(tail)}</pre>`}
    ${
      agent &&
      html`<p class="row subagent">
        <a href=${href(`/session/${agent.sessionId}`)}>Subagent ${agent.name}</a><${Status} value=${statusOf(agent)} />
      </p>`
    }
  `;
}

/**
 * A line whose content is drawn only once it is opened.
 * @param {{heading: Children, children: () => Children}} props
 */
export function Fold({ heading, children }) {
  const [isOpen, setOpen] = useState(false);
  const toggle = (/** @type {InputOf<HTMLDetailsElement>} */ event) => setOpen(event.currentTarget.open);
  return html`<details class="fold" onToggle=${toggle}>
    <summary class="step">${heading}<${Icon} name="chevron" /></summary>
    ${isOpen && html`<div class="fold-body">${children()}</div>`}
  </details>`;
}

/** @param {{text: string}} props */
export function Output({ text }) {
  return html`<pre class="code output" tabindex="0">${visible(asPrinted(text).trimEnd())}</pre>`;
}

/** @param {{call: CallItem}} props */
function Outcome({ call: { stage, result, startedAt } }) {
  if (stage === "running") return html`<i class="spinner" role="img" aria-label="running" />`;
  if (stage === "asking") return html`<${Status} value="waiting" />`;
  if (!result) return html`<${Status} value=${stage === "queued" ? "queued" : "cancelled"} />`;
  if (result.exitCode && result.status !== "interrupted") return html`<${Badge} tone="bad">exit ${result.exitCode}<//>`;
  if (result.status !== "ok") return html`<${Status} value=${result.status} />`;

  const { changes = [] } = result;
  const sum = (/** @type {"added" | "removed"} */ side) => changes.reduce((lines, one) => lines + (one[side] ?? 0), 0);
  if (changes.length > 0) return html`<${LineCounts} added=${sum("added")} removed=${sum("removed")} />`;
  const took = startedAt ? Date.parse(result.at) - Date.parse(startedAt) : 0;
  return took >= 1000 ? html`<span class="small muted">${duration(took)}</span>` : null;
}

/** @param {{call: CallItem, live?: string}} props */
function Details({ call, live }) {
  const { changes = [], output = live, reason } = call.result ?? {};
  if (changes.length > 0 && call.kind !== "execute" && call.result?.status === "ok")
    return html`<${Changes} changes=${changes} />`;
  const given =
    call.kind === "execute" && call.subject
      ? html`<${Code} text=${call.subject} language="bash" />`
      : call.arguments !== undefined &&
        html`<${Code} text=${JSON.stringify(call.arguments, null, 2)} language="json" />`;
  return html`
    ${given}
    ${reason && html`<p class="muted verbatim">${reason}</p>`}
    ${output?.trim() && html`<${Output} text=${output} />`}
    <${Changes} changes=${changes} />
  `;
}

/** @param {{changes: Api.Change[]}} props */
export function Changes({ changes }) {
  return changes.map((change) => html`<${FileDiff} key=${change.path} ...${change} change=${change.kind} />`);
}
