// The review of a session: each turn's changes beside the checks that judged them.

import { call } from "../daemon/connection.js";
import { useFollow, useLoad } from "../daemon/hooks.js";
import { href } from "../shell/routes.js";
import { baseName } from "../text/format.js";
import { visible } from "../text/visible.js";
import { Badge, Status } from "../ui/badge.js";
import { Page } from "../ui/page.js";
import { Empty, Loaded } from "../ui/states.js";
import { html, useMemo } from "../vendor/vendor.js";
import { Changes } from "./changes.js";
import { Output, Step, Verdict } from "./proof.js";
import { useThrottled } from "./throttle.js";

/** The events after which a review may look different. */
const TELLING = ["checkpoint.created", "files.restored", "tool.finished", "turn.started", "turn.finished"];

/** @type {Record<string, [Tone, string, string]>} */
const VERDICTS = {
  open: ["accent", "At work", "These are the turn's changes so far."],
  undone: ["neutral", "Undone", "These changes have been taken back."],
  passed: ["good", "Passed", "The project's checks passed with these changes."],
  failed: ["bad", "Failed", "A check of the project failed with these changes."],
  preexisting: ["warn", "Failed before too", "A check fails, as it did before this turn."],
  notValidated: ["neutral", "Unverified", "No check of the project has judged these changes."],
};

/** @param {ScreenProps} props */
export function SessionReviewScreen({ id, query }) {
  const load = useLoad(async () => {
    const session = await call("session/get", { sessionId: id });
    const { groups } = await call("review/files", { sessionId: session.sessionId });
    return { session, groups: groups.map(ofTurn) };
  }, [id]);
  const session = load.value?.session;
  const sessionId = session?.sessionId ?? id;
  const cursor = useMemo(() => session && { sessionId, after: session.lastSeq }, [session === undefined]);
  const reload = useThrottled(load.reload);
  useFollow("session/subscribe", cursor, (events) => events.some((event) => TELLING.includes(event.type)) && reload());

  /** @type {import("./changes.js").Source} */
  const source = {
    subject: sessionId,
    groupParam: "turn",
    diff: (turnId, fileId, context) => call("review/diff", { sessionId, turnId, fileId, context }),
  };
  /** @type {import("./comments.js").Courier} */
  const courier = {
    method: "session/revise",
    effect: "The agent gets all comments together, as the session's next turn.",
    recipient: () => sessionId,
    send: (_, comments, idempotencyKey) => call("session/revise", { sessionId, comments, idempotencyKey }),
  };

  const isTasks = session?.runId !== undefined;
  return html`<${Page}
    title="Review"
    subtitle=${session && html`<span title=${session.cwd}>${visible(baseName(session.cwd))}</span>`}
    back=${{ href: href(`/session/${sessionId}`), label: session?.title || "Session" }}
    badges=${session && html`<${Status} value=${session.status} />`}
    actions=${isTasks && html`<a class="button" href=${href(`/run/${session.runId}/review`)}>Review its run</a>`}
    wide
  >
    <${Loaded} of=${load}>
      ${(/** @type {{groups: import("./changes.js").Group[]}} */ { groups }) =>
        groups.length === 0
          ? html`<${Empty} icon="diff" title="No changes to review">No turn of this session has changed a file.<//>`
          : html`<${Changes} source=${source} groups=${groups} courier=${courier} query=${query} />`}
    <//>
  <//>`;
}

/**
 * @param {Api.ChangeGroup} turn
 * @returns {import("./changes.js").Group}
 */
function ofTurn({
  turnId = "",
  title,
  status = "applied",
  validation = "notValidated",
  checks = [],
  gaps = [],
  files,
}) {
  const [tone, verdict, because] = VERDICTS[status] ?? VERDICTS[validation] ?? VERDICTS.notValidated;
  const expired = "The record of this turn's changes was deleted to stay under the quota.";
  return {
    id: turnId,
    title: title || "A turn without a prompt",
    badges: status !== "applied" && status !== "open" && html`<${Badge}>${status}<//>`,
    files,
    notes: gaps,
    whyEmpty: status === "expired" ? expired : "This turn has changed no file.",
    canComment: true,
    proof: html`
      <${Verdict} tone=${tone} title=${verdict}>${because}<//>
      ${
        checks.length > 0 &&
        html`<ul class="proof-checks">
          ${checks.map(
            (check) => html`<li>
              <code class="proof-command">${visible(check.name)}</code>
              <div class="proof-steps">
                <${Step} verdict=${check.verdict}>${{ pass: "passed", fail: "failed" }[String(check.verdict)] ?? check.verdict}<//>
              </div>
              <${Output} text=${check.output} />
            </li>`,
          )}
        </ul>`
      }
    `,
  };
}
