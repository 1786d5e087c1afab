// What the daemon's own runs of the checks have shown, in words that a reviewer can trust.

import { plural, words } from "../text/format.js";
import { Markdown } from "../text/markdown.js";
import { asPrinted, visible } from "../text/visible.js";
import { toneOf } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { html } from "../vendor/vendor.js";
import { useFirst } from "./first.js";

/** @type {Record<string, string>} */
const MEANINGS = {
  noChange: "The agent changed nothing.",
  passedBefore: "The task's check passed before the work too, so it says nothing about the change.",
  failedBefore: "A check of the project fails, as it did before the work.",
  checkChanged: "A check passes only with the agent's changes to these scripts or settings:",
  testsChanged: "A check passes only with the agent's changes to these tests:",
  flaky: "A check failed, and passed when it was run again.",
  ignoredFiles: "Git ignores these files that the agent made, so the branch lacks them:",
  reviewOpen: "The verifier did not accept the work.",
};
/** @type {Record<string, string>} */
const ICONS = { good: "shield", warn: "alert", bad: "x", accent: "clock", neutral: "circle" };
const FIRST_CHECKS = 6;

/** @param {{tone: Tone, title: string, children?: Children}} props */
export function Verdict({ tone, title, children }) {
  return html`<div class="proof-verdict tone-${tone}">
    <span class="proof-seal"><${Icon} name=${ICONS[tone]} /></span>
    <div class="grow"><strong>${title}</strong>${children && html`<div class="proof-because">${children}</div>`}</div>
  </div>`;
}

/** @param {{task: Api.TaskReport}} props */
export function TaskVerdict({ task }) {
  const { status, verification, checks, reason, waiting } = task;
  if (status !== "completed") {
    const title = { pending: "Not done yet", in_progress: "At work" }[String(status)] ?? capital(words(status));
    return html`<${Verdict} tone=${toneOf(status)} title=${title}>${waiting ?? reason}<//>`;
  }
  const wasFixed = checks.some((check) => check.before === "fail" && check.after === "pass");
  const [title, because] = {
    passed: ["Passed", wasFixed ? "A check failed before this change, and passes with it." : "Its checks pass."],
    needsReview: ["Needs your review", "It has landed, but the checks alone do not prove it."],
    failed: ["Broken", "A check fails on the run's last commit."],
    unverified: ["Unverified", "No check shows that this change works."],
  }[verification] ?? [capital(words(verification)), ""];
  return html`<${Verdict} tone=${toneOf(verification)} title=${title}>${because}<//>`;
}

/** @param {{flags?: Api.Flag[]}} props */
export function Flags({ flags = [] }) {
  return flags.map(
    ({ code, paths = [] }) => html`<div class="proof-flag tone-warn">
      <strong>${capital(words(code))}</strong>
      <span>${MEANINGS[code]}</span>
      ${paths.map((path) => html`<code>${visible(path)}</code>`)}
    </div>`,
  );
}

/** @param {{checks: Api.CheckResult[]}} props Those that do not simply pass come first. */
export function Checks({ checks }) {
  const passes = (/** @type {Api.CheckResult} */ check) => check.after === "pass" && check.withOriginals !== "fail";
  const sorted = checks.toSorted((one, other) => Number(passes(one)) - Number(passes(other)));
  const [first, more] = useFirst(sorted, FIRST_CHECKS, "check");
  if (checks.length === 0) return null;
  return html`<ul class="proof-checks">
      ${first.map(
        (check) => html`<li>
          <code class="proof-command">${visible(check.command)}</code>
          ${check.folder && html`<span class="muted small">in ${visible(check.folder)}</span>`}
          <div class="proof-steps">
            ${check.before && html`<${Step} verdict=${check.before} isPast>${check.before === "pass" ? "passed" : "failed"} before<//>`}
            ${check.before && html`<${Icon} name="chevron" />`}
            <${Step} verdict=${check.after}>${check.after ? (check.after === "pass" ? "passes" : "fails") : "has not run"}<//>
            ${
              check.withOriginals &&
              html`<${Step} verdict=${check.withOriginals}>
                ${check.withOriginals === "pass" ? "passes" : "fails"} with the original tests and scripts
              <//>`
            }
          </div>
          <${Output} text=${check.output} />
        </li>`,
      )}
    </ul>
    ${more}`;
}

/** @param {{title: string, check?: Api.Check, children?: Children}} props A model's opinion, which proves nothing. */
export function Opinion({ title, check, children }) {
  return html`<details class="proof-details">
    <summary>${title}${check && html` <${Step} verdict=${check.verdict}>${check.verdict}<//>`}</summary>
    ${children}
    ${check?.output && html`<${Markdown} text=${check.output} />`}
  </details>`;
}

/** @param {{text?: string}} props */
export function Output({ text }) {
  if (!text) return null;
  const lines = plural(text.trimEnd().split("\n").length, "line");
  return html`<details class="proof-details">
    <summary>The end of its output (${lines})</summary>
    <pre class="code">${visible(asPrinted(text))}</pre>
  </details>`;
}

/** @param {{verdict?: string, isPast?: boolean, children?: Children}} props */
export function Step({ verdict, isPast, children }) {
  const icon = verdict ? (verdict === "pass" ? "check" : "x") : "circle";
  // A failure before the work is what a good check does, and no alarm.
  const tone = isPast ? "neutral" : toneOf(verdict ?? "");
  return html`<span class="proof-step tone-${tone}"><${Icon} name=${icon} />${children}</span>`;
}

/** @param {string} text */
function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
