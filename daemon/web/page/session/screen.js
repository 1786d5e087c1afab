// The Session screen: the live transcript, what waits for an answer, and the prompt.

import { call, listAll } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { overview } from "../daemon/overview.js";
import { ApprovalCard } from "../inbox/approval.js";
import { statusOf } from "../inbox/rows.js";
import { href } from "../shell/routes.js";
import { baseName, cost } from "../text/format.js";
import { Status } from "../ui/badge.js";
import { Button } from "../ui/button.js";
import { Icon } from "../ui/icon.js";
import { Page } from "../ui/page.js";
import { Empty, Failure, Loaded, Loading } from "../ui/states.js";
import { html, useEffect, useState } from "../vendor/vendor.js";
import { Composer } from "./composer.js";
import { Items } from "./items.js";
import { FoldedPanel, hasRoomForPanel, Panel } from "./panel.js";
import { Progress } from "./progress.js";
import { UndoDialog } from "./undo.js";
import { useEnd } from "./use-end.js";
import { useTranscript } from "./use-transcript.js";

/** If a session has more checkpoints than this, one of them is taken to be undoable. */
const CHECKPOINTS = 5;

/** @param {ScreenProps} props */
export function SessionScreen({ id }) {
  const found = useLoad(() => call("session/get", { sessionId: id }), [id]);
  if (found.value) return html`<${Session} opened=${found.value} />`;
  return html`<${Page} title="Session" back=${{ href: href("/sessions"), label: "Sessions" }}>
    <${Loaded} of=${found} />
  <//>`;
}

/** @param {{opened: Api.Session}} props */
function Session({ opened }) {
  const { sessionId } = opened;
  const standing = useLoad(async () => {
    const [brief, approvals, subagents, { checkpoints, nextCursor }] = await Promise.all([
      call("session/brief", { sessionId }),
      listAll("approval/list", { sessionId }, "approvals"),
      listAll("session/list", { parentId: sessionId }, "sessions"),
      call("checkpoint/list", { sessionId, limit: CHECKPOINTS }),
    ]);
    const canUndo = nextCursor !== undefined || checkpoints.some(({ status }) => status === "applied");
    return { brief, approvals, subagents, canUndo };
  }, [sessionId]);
  // What a subagent does is not in its parent's stream.
  useEffect(standing.reload, [overview.value]);
  const { transcript, isLoaded, error, loadEarlier } = useTranscript(opened, standing.reload);
  const { isAway, jump } = useEnd(transcript.start);
  const [undoing, setUndoing] = useState(/** @type {"session/undo" | "session/redo" | undefined} */ (undefined));
  const endUndoing = () => setUndoing(undefined);

  const { brief, approvals = [], subagents = [] } = standing.value ?? {};
  const session = brief?.session ?? opened;
  const isEmpty = transcript.items.length + transcript.queued.length === 0 && session.status === "idle";
  const panel = { session, brief, subagents };

  const facts = html`<div class="facts">
    <bdi title=${session.cwd}>${baseName(session.cwd)}</bdi>
    ${session.model && html`<span class="truncate">${session.model}</span>`}
    <span>${cost(brief?.treeUsage ?? session.usage)}</span>
  </div>`;
  // A run's work is reviewed and taken back with the run.
  const actions =
    !session.runId &&
    html`
      ${
        transcript.canRedo &&
        html`<${Button} icon="retry" needs="session/redo" onClick=${() => setUndoing("session/redo")}>
        Redo
      <//>`
      }
      <${Button}
        icon="undo"
        needs="session/undo"
        disabled=${!standing.value?.canUndo}
        onClick=${() => setUndoing("session/undo")}
      >
        Undo
      <//>
      <a class="button" href=${href(`/session/${sessionId}/review`)}><${Icon} name="diff" />Review</a>
    `;

  return html`<div class="session">
    <${Page}
      title=${session.name ?? (session.title || "New session")}
      subtitle=${facts}
      back=${parentOf(session)}
      badges=${html`<${Status} value=${statusOf(session)} />`}
      actions=${actions}
    >
      <div class="session-body">
        <div class="session-main">
          <div class="transcript" role="log" aria-label="Transcript" aria-busy=${session.status === "running"}>
            ${!isLoaded && !error && html`<${Loading} />`}
            ${
              isLoaded &&
              transcript.start > 0 &&
              html`<${Button} class="centred" onClick=${loadEarlier}>
              Show earlier
            <//>`
            }
            ${isLoaded && isEmpty && html`<${Empty} icon="chat" title="Nothing has been said yet" />`}
            ${isLoaded && html`<${Items} transcript=${transcript} session=${session} subagents=${subagents} />`}
          </div>
          ${approvals.map((one) => html`<${ApprovalCard} key=${one.approvalId} approval=${one} within=${sessionId} />`)}
          ${brief && html`<${Progress} brief=${brief} />`}
          <${Failure} error=${error ?? standing.error} retry=${() => location.reload()} />
          <div class="dock">
            ${isAway && html`<${Button} class="to-end" icon="down" onClick=${jump}>Latest<//>`}
            ${!hasRoomForPanel.value && html`<${FoldedPanel} ...${panel} />`}
            <${Composer} session=${session} onSent=${jump} />
          </div>
        </div>
        ${hasRoomForPanel.value && html`<div class="session-side" tabindex="0"><${Panel} ...${panel} /></div>`}
      </div>
      ${undoing && html`<${UndoDialog} sessionId=${sessionId} method=${undoing} onClose=${endUndoing} />`}
    <//>
  </div>`;
}

/** @param {Api.Session} session */
function parentOf({ parentId, runId }) {
  if (parentId) return { href: href(`/session/${parentId}`), label: "Parent session" };
  return runId ? { href: href(`/run/${runId}`), label: "Run" } : undefined;
}
