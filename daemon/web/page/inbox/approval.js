// A request that waits for a person: where it comes from, all that it would allow, and the answers.

import { overview } from "../daemon/overview.js";
import { href } from "../shell/routes.js";
import { baseName } from "../text/format.js";
import { Code } from "../text/highlight.js";
import { Markdown } from "../text/markdown.js";
import { message } from "../text/message.js";
import { visible } from "../text/visible.js";
import { FileDiff } from "../ui/file-diff.js";
import { Icon } from "../ui/icon.js";
import { Ago } from "../ui/time.js";
import { html, useEffect, useId, useMemo, useRef } from "../vendor/vendor.js";
import { Answers } from "./answers.js";

const KINDS = {
  permission: { label: "Approval", icon: "shield" },
  question: { label: "Question", icon: "question" },
  plan: { label: "Plan", icon: "list" },
  changes: { label: "Changes", icon: "diff" },
  gate: { label: "Gate", icon: "lock" },
};

/**
 * @param {{approval: Api.Approval, isWanted?: boolean, within?: string}} props `within` is the session whose
 *   screen shows the card, and `isWanted` brings the card into view.
 */
export function ApprovalCard({ approval, isWanted, within }) {
  const card = useRef(/** @type {HTMLElement | null} */ (null));
  const titleId = useId();
  useEffect(() => {
    if (!isWanted) return;
    card.current?.scrollIntoView();
    card.current?.focus({ preventScroll: true });
  }, [isWanted]);
  // A request never changes, but each reload of a list brings a new copy of it.
  const preview = useMemo(
    () => approval.previewParts?.map((part) => html`<${Part} part=${part} />`),
    [approval.approvalId],
  );

  const { label, icon } = KINDS[approval.kind] ?? KINDS.permission;
  return html`<article
    class="card approval ${isWanted ? "wanted" : ""}"
    ref=${card}
    tabindex="-1"
    aria-labelledby=${titleId}
  >
    <div class="approval-head">
      <span class="tile tone-warn"><${Icon} name=${icon} /></span>
      <div class="grow">
        <p class="approval-title verbatim" id=${titleId}>${visible(approval.title)}</p>
        <div class="facts">
          <span>${label}</span>
          <${Ago} time=${approval.at} />
          ${approval.sessionId !== within && html`<${Origin} sessionId=${approval.sessionId} />`}
        </div>
      </div>
    </div>
    ${preview}
    ${approval.reason && html`<p class="muted verbatim">${message(approval.reason)}</p>`}
    <${Terms} label="Beyond the sandbox it gets" terms=${approval.access} />
    <${Terms} label="Allowing also opens, for the rest of this work," terms=${approval.hosts} />
    <${Answers} approval=${approval} />
  </article>`;
}

/** @param {{sessionId: string}} props */
function Origin({ sessionId }) {
  const session = overview.value?.sessions.find((open) => open.sessionId === sessionId);
  return html`
    ${session && html`<bdi title=${session.cwd}>${baseName(session.cwd)}</bdi>`}
    ${session?.runId && html`<span><a href=${href(`/run/${session.runId}`)}>Run</a></span>`}
    <span class="truncate">
      <a href=${href(`/session/${sessionId}`)}>${session?.name ?? (session?.title || "Session")}</a>
    </span>
  `;
}

/** @param {{part: Api.PreviewPart}} props */
function Part({ part }) {
  const { kind, text, path } = part;
  if (kind === "command") return html`<${Code} text=${text} language="bash" />`;
  if (kind === "json") return html`<${Code} text=${text} language="json" />`;
  // Markdown does not show everything: not the address of a link or an image, nor a character of no width.
  if (kind === "markdown" && !/\][(:[]/.test(text) && visible(text) === text) {
    return html`<div class="approval-plan"><${Markdown} text=${text} /></div>`;
  }
  if (kind !== "diff") return text.trim() && html`<${Code} text=${text.replace(/^\n+|\n+$/g, "")} />`;
  return html`<${FileDiff} ...${part} path=${path ?? ""} diff=${text} whole />`;
}

/** @param {{label: string, terms?: string[]}} props */
function Terms({ label, terms = [] }) {
  if (terms.length === 0) return null;
  return html`<p class="terms">${label} ${terms.map((term) => html`<code>${visible(term)}</code> `)}</p>`;
}
