// The frame around every screen, and what is shown in its place while there is no log-in.

import { connect, epoch, refusal, status } from "../daemon/connection.js";
import { message } from "../text/message.js";
import { Button } from "../ui/button.js";
import { Confirmation } from "../ui/dialog.js";
import { Icon } from "../ui/icon.js";
import { Loading } from "../ui/states.js";
import { Toasts } from "../ui/toast.js";
import { html, useEffect, useLayoutEffect, useRef } from "../vendor/vendor.js";
import { Navigation } from "./navigation.js";
import { route } from "./routes.js";
import { Screen } from "./screens.js";

export function App() {
  if (status.value === "refused") return html`<${LogIn} />`;
  if (epoch.value > 0) return html`<${Frame} />`;
  return html`<main class="door">
    <h1><img src="icon.svg" alt="" /> agentd</h1>
    ${status.value === "lost" ? html`<${Offline} />` : html`<${Loading} />`}
  </main>`;
}

function Frame() {
  const { path, query } = route.value;
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  const shown = useRef(path);
  const focusMain = () => main.current?.focus({ preventScroll: true });

  // A link to another view acts as a link to another page: the keyboard goes on from the view's top.
  useLayoutEffect(() => {
    if (shown.current === path) return;
    shown.current = path;
    scrollTo(0, 0);
    focusMain();
  }, [path]);

  return html`
    <${Navigation} path=${path} onSkip=${focusMain} />
    <main class="main" tabindex="-1" ref=${main}>
      ${status.value === "lost" && html`<${Offline} />`}
      <${Screen} path=${path} query=${query} />
      <${Toasts} />
      <${Confirmation} />
    </main>
  `;
}

function Offline() {
  return html`<div class="offline tone-warn" role="status">
    <${Icon} name="alert" />
    <span class="grow">The daemon cannot be reached. The page catches up as soon as it is back.</span>
    <${Button} onClick=${connect}>Try now<//>
  </div>`;
}

function LogIn() {
  useEffect(() => {
    document.title = "Log in · agentd";
  }, []);
  return html`<main class="door">
    <h1><img src="icon.svg" alt="" /> Log in to agentd</h1>
    <p class="card pad terms" role="alert">${message(refusal.value)}</p>
  </main>`;
}
