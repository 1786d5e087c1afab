// A time, as how long ago it was.

import { html, signal } from "../vendor/vendor.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

const now = signal(Date.now());
setInterval(() => {
  now.value = Date.now();
}, MINUTE / 2);

/** @param {{time: string}} props */
export function Ago({ time }) {
  const then = Date.parse(time);
  return html`<time datetime=${time} title=${FULL.format(then)}>${ago(now.value - then) ?? DATE.format(then)}</time>`;
}

/** @param {number} ms */
function ago(ms) {
  if (ms < MINUTE) return "just now";
  if (ms < HOUR) return `${Math.floor(ms / MINUTE)} min ago`;
  if (ms < DAY) return `${Math.floor(ms / HOUR)} h ago`;
  return ms < 7 * DAY ? `${Math.floor(ms / DAY)} d ago` : undefined;
}
