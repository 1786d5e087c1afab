// One file's diff under its name.

import { Diff } from "../review/diff.js";
import { visible } from "../text/visible.js";
import { html } from "../vendor/vendor.js";
import { LineCounts } from "./line-counts.js";

/**
 * @param {{path: string, oldPath?: string, change?: string, added?: number, removed?: number, diff: string,
 *   whole?: boolean}} props With `whole`, no line waits behind a button.
 */
export function FileDiff({ path, oldPath, change, added, removed, diff, whole }) {
  return html`<div class="file-diff">
    <div class="file-diff-head">
      <span class="mono grow">${oldPath && [visible(oldPath), " → "]}${visible(path)}</span>
      ${change && change !== "modified" && html`<span class="muted">${change}</span>`}
      <${LineCounts} added=${added} removed=${removed} />
    </div>
    <${Diff} text=${diff} path=${path} whole=${whole} />
  </div>`;
}
