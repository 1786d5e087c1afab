// The colour and the icon of where a task stands.

import { words } from "../text/format.js";
import { Badge, toneOf } from "../ui/badge.js";
import { html } from "../vendor/vendor.js";

/** The stages of an attempt, and the status of a task that has one. */
const ACTIVE = ["in_progress", "starting", "working", "checking", "queued", "merging"];
/** @type {Record<string, string>} */
const ICONS = {
  passed: "shield",
  completed: "check",
  unverified: "check",
  needsReview: "alert",
  failed: "x",
  waiting: "question",
  blocked: "lock",
  cancelled: "stop",
  skipped: "chevron",
};

/**
 * @param {string} standing
 * @returns {{tone: Tone, icon: string, isActive: boolean}}
 */
export function lookOf(standing) {
  const isActive = ACTIVE.includes(standing);
  const tone = isActive ? "accent" : toneOf(standing);
  return { tone, icon: ICONS[standing] ?? "circle", isActive };
}

/** @param {{value: string}} props */
export function Standing({ value }) {
  return html`<${Badge} tone=${lookOf(value).tone}>${words(value)}<//>`;
}

/**
 * The one word that says most about a task.
 * @param {Api.Task} task
 * @param {string} [stage] That of its attempt.
 * @returns {string}
 */
export function standingOf({ status, verification, waiting, kind }, stage) {
  if (status === "completed") return verification === "unverified" && kind !== "agent" ? status : verification;
  if (status === "in_progress") return waiting ? "waiting" : (stage ?? status);
  return status;
}
