// The lists of all runs and of all sessions.

import { call } from "../daemon/connection.js";
import { useLoad } from "../daemon/hooks.js";
import { overview, projects } from "../daemon/overview.js";
import { setQuery } from "../shell/routes.js";
import { Button } from "../ui/button.js";
import { Page } from "../ui/page.js";
import { Empty, Loaded } from "../ui/states.js";
import { html, useEffect, useState } from "../vendor/vendor.js";
import { NewPlan, NewSession, WorkRows } from "./rows.js";

const PAGE_SIZE = 40;

/** @typedef {{work: (Api.Session | Api.Run)[], nextCursor?: string}} Listed */
/** @typedef {(params: {cwd?: string, cursor?: string, limit: number}) => Promise<Listed>} Lister */

/** @param {ScreenProps} props */
export function RunsScreen({ query }) {
  /** @type {Lister} */
  const list = async (params) => {
    const { runs, nextCursor } = await call("run/list", params);
    return { work: runs.filter((run) => !run.parent), nextCursor };
  };
  return html`<${Page} title="Runs" actions=${html`<${ProjectFilter} cwd=${query.cwd} /><${NewPlan} />`}>
    <${List} key=${query.cwd} list=${list} cwd=${query.cwd}>
      <${Empty} icon="run" title="No runs yet">
        A run works through a plan's tasks, and lands each when its checks pass.
      <//>
    <//>
  <//>`;
}

/** @param {ScreenProps} props */
export function SessionsScreen({ query }) {
  /** @type {Lister} */
  const list = async (params) => {
    const { sessions, nextCursor } = await call("session/list", { ...params, topLevel: true });
    return { work: sessions, nextCursor };
  };
  return html`<${Page} title="Sessions" actions=${html`<${ProjectFilter} cwd=${query.cwd} /><${NewSession} />`}>
    <${List} key=${query.cwd} list=${list} cwd=${query.cwd}>
      <${Empty} icon="chat" title="No sessions yet">A session is a conversation with the agent about one project.<//>
    <//>
  <//>`;
}

/** @param {{list: Lister, cwd?: string, children: Children}} props The children are shown for an empty list. */
function List({ list, cwd, children }) {
  const [pages, setPages] = useState(1);
  const load = useLoad(async () => {
    let listed = await list({ cwd, limit: PAGE_SIZE });
    for (let page = 1; page < pages && listed.nextCursor; page++) {
      const next = await list({ cwd, limit: PAGE_SIZE, cursor: listed.nextCursor });
      listed = { ...next, work: [...listed.work, ...next.work] };
    }
    return listed;
  }, []);
  useEffect(load.reload, [pages, overview.value]);

  return html`<${Loaded} of=${load}>${(/** @type {Listed} */ { work, nextCursor }) => html`
    ${work.length === 0 && !nextCursor && html`<div class="card">${children}</div>`}
    <${WorkRows} work=${work} />
    ${nextCursor && html`<${Button} class="centred" onClick=${() => setPages(pages + 1)}>Show older<//>`}
  `}<//>`;
}

/** @param {{cwd?: string}} props */
function ProjectFilter({ cwd = "" }) {
  const folders = [...new Set([...projects.value, cwd])].filter(Boolean).sort();
  if (folders.length < 2 && !cwd) return null;
  const choose = (/** @type {InputOf<HTMLSelectElement>} */ event) => setQuery({ cwd: event.currentTarget.value });
  return html`<select class="filter" aria-label="Project" value=${cwd} onChange=${choose}>
    <option value="">All projects</option>
    ${folders.map((folder) => html`<option value=${folder}>${folder}</option>`)}
  </select>`;
}
