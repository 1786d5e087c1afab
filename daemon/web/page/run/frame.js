// What the Run and the Review screen of a run both have at their top.

import { useRunTitle } from "../inbox/rows.js";
import { href } from "../shell/routes.js";
import { baseName } from "../text/format.js";
import { visible } from "../text/visible.js";
import { Status } from "../ui/badge.js";
import { Icon } from "../ui/icon.js";
import { Page, Tabs } from "../ui/page.js";
import { Loaded } from "../ui/states.js";
import { Ago } from "../ui/time.js";
import { html } from "../vendor/vendor.js";

const BACK = { href: "#/runs", label: "Runs" };

/**
 * @param {{run: Api.Run, view: "progress" | "review", badges?: Children, actions?: Children, children?: Children}} props
 */
export function RunFrame({ run, view, badges, actions, children }) {
  const facts = html`<span class="run-facts">
    <span title=${run.cwd}><${Icon} name="folder" />${visible(baseName(run.cwd))}</span>
    ${run.branch && html`<span><${Icon} name="branch" />${visible(run.branch)}</span>`}
    <span><${Icon} name="clock" /><${Ago} time=${run.createdAt} /></span>
    ${run.parent && html`<a href=${href(`/run/${run.parent}`)}>A step of another run</a>`}
  </span>`;
  const views = [
    { label: "Progress", href: href(`/run/${run.runId}`), current: view === "progress" },
    { label: "Review", href: href(`/run/${run.runId}/review`), current: view === "review" },
  ];
  return html`<${Page}
    title=${useRunTitle(run)}
    subtitle=${facts}
    back=${BACK}
    badges=${html`<${Status} value=${run.status} />${badges}`}
    actions=${actions}
    wide
  >
    <${Tabs} label="Views of the run" items=${views} />
    ${children}
  <//>`;
}

/** @param {{load: import("../daemon/hooks.js").Load<unknown>}} props Shown while there is no run to show. */
export function RunPlaceholder({ load }) {
  return html`<${Page} title="Run" back=${BACK} wide><${Loaded} of=${load}>${() => null}<//><//>`;
}
