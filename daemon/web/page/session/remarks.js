// Puts the events that are neither a message nor a call into words.

import { count, duration, plural } from "../text/format.js";

/** @typedef {{tone: Tone, text: string, details?: string}} Words */

/**
 * Returns nothing for an event that a person need not hear of.
 * @param {Api.Event} event
 * @param {EventOf<"approval.requested">} [request] The request that the event answers.
 * @returns {Words | undefined}
 */
export function remark(event, request) {
  switch (event.type) {
    case "session.warning":
      return { tone: "warn", text: event.message };
    case "model.retrying":
      return { tone: "warn", text: `Trying again in ${duration(event.delayMs)}`, details: event.error };
    case "turn.paused":
      return { tone: "warn", text: "Paused", details: event.message };
    case "check.finished":
      return checkRemark(event);
    case "hook.finished":
      return hookRemark(event);
    case "approval.answered": {
      // A call and a question show their own outcome.
      if (!request || request.kind === "permission" || request.kind === "question") return undefined;
      const isDenied = event.decision === "deny";
      const text = `${isDenied ? "Rejected" : "Approved"}: ${request.title}`;
      return {
        tone: isDenied ? "warn" : "good",
        text,
        details: [event.message, request.preview].filter(Boolean).join("\n\n"),
      };
    }
    case "context.compacted":
      return { tone: "neutral", text: `Compacted the context ${shrinkage(event)}`, details: event.summary };
    case "job.finished": {
      const status = event.exitCode === undefined ? "" : ` with status ${event.exitCode}`;
      return { tone: "neutral", text: `A background command ${event.status}${status}`, details: event.output };
    }
    case "files.restored": {
      const files = plural(Math.max(event.count ?? 0, event.paths.length), "file");
      return {
        tone: "neutral",
        text: `${event.redo ? "Redid" : "Undid"} the changes to ${files}`,
        details: event.paths.join("\n"),
      };
    }
    default: {
      const text = routine(event);
      return text ? { tone: "neutral", text } : undefined;
    }
  }
}

/** @param {Api.Event} event */
function routine(event) {
  switch (event.type) {
    case "turn.resumed":
      return "Resumed";
    case "turn.recovered":
      return "The daemon restarted, and the turn goes on";
    case "route.decided":
      return `Routed to ${event.model}: ${event.reason}`;
    case "agent.finished":
      return event.status === "completed" ? undefined : `Subagent ${event.name} ${event.status}`;
    case "session.forked":
      return "The session was forked here";
    case "session.rewound":
      return "Rewound the conversation. The model no longer sees the marked part above";
    case "skill.loaded":
      return `Loaded the skill ${event.name}`;
    case "context.trimmed":
      return `Trimmed the context ${shrinkage(event)}`;
    case "job.listening":
      return `A background command listens at ${event.address}`;
    default:
      return undefined;
  }
}

/**
 * @param {Api.Check} check
 * @returns {Words}
 */
function checkRemark({ name, verdict, output }) {
  if (verdict === "pass") return { tone: "good", text: `Check passed: ${name}`, details: output };
  if (verdict === "fail") return { tone: "bad", text: `Check failed: ${name}`, details: output };
  return { tone: "warn", text: `Check passed in part: ${name}`, details: output };
}

/**
 * @param {Api.HookFinished} hook
 * @returns {Words | undefined}
 */
function hookRemark({ event, status, reason = "", message }) {
  if (status === "ok" && !message) return undefined;
  const text = `The ${event} hook ${status === "ok" ? "says" : status}: ${reason || message || ""}`;
  return { tone: "warn", text, details: reason && message };
}

/** @param {{tokensBefore: number, tokensAfter: number}} event */
function shrinkage({ tokensBefore, tokensAfter }) {
  return `from ${count(tokensBefore)} to ${count(tokensAfter)} tokens`;
}
