// The links to the main views, and this browser's own settings.

import { DEVICE_LIMITS, isDevice } from "../daemon/access.js";
import { status } from "../daemon/connection.js";
import { logOut } from "../daemon/login.js";
import { waitingCount } from "../daemon/overview.js";
import { Button } from "../ui/button.js";
import { confirm, Dialog } from "../ui/dialog.js";
import { Icon } from "../ui/icon.js";
import { Note } from "../ui/states.js";
import { html, useState } from "../vendor/vendor.js";
import { notifies, setNotifications } from "./notifications.js";
import { href } from "./routes.js";
import { sectionOf } from "./screens.js";
import { theme } from "./theme.js";

const LINKS = [
  { path: "/", label: "Inbox", icon: "inbox" },
  { path: "/runs", label: "Runs", icon: "run" },
  { path: "/sessions", label: "Sessions", icon: "chat" },
  { path: "/spending", label: "Spending", icon: "chart" },
];

/** @param {{path: string, onSkip: () => void}} props */
export function Navigation({ path, onSkip }) {
  const [showsSettings, showSettings] = useState(false);
  const section = sectionOf(path);
  const isOpen = status.value === "open";
  return html`<header class="sidebar">
    <button class="button skip" type="button" onClick=${onSkip}>Skip to the content</button>
    <a class="brand" href="#/"><img src="icon.svg" alt="" />agentd</a>
    <nav aria-label="Views">
      ${LINKS.map(
        (link) => html`<a href=${href(link.path)} aria-current=${link.path === section ? "page" : undefined}>
          <${Icon} name=${link.icon} />
          <span>${link.label}</span>
          ${link.path === "/" && waitingCount.value > 0 && html`<b class="counter">${waitingCount.value}</b>`}
        </a>`,
      )}
      <button type="button" onClick=${() => showSettings(true)}>
        <${Icon} name="settings" /><span>Settings</span>
      </button>
    </nav>
    <p class="presence tone-${isOpen ? "good" : "warn"}">
      <i />${isOpen ? "Connected" : "Reconnecting"}${isDevice() && " as a paired device"}
    </p>
    ${showsSettings && html`<${Settings} onClose=${() => showSettings(false)} />`}
  </header>`;
}

/** @param {{onClose: () => void}} props */
function Settings({ onClose }) {
  const choose = (/** @type {InputOf<HTMLSelectElement>} */ event) => {
    theme.value = event.currentTarget.value;
  };
  return html`<${Dialog} title="Settings of this browser" onClose=${onClose}>
    <div class="stack">
      ${isDevice() && html`<${Note} tone="accent" icon="lock">${DEVICE_LIMITS}<//>`}
      <label class="field">
        <span>Theme</span>
        <select value=${theme.value} onChange=${choose}>
          <option value="system">As the system</option>
          <option value="light">Light</option>
          <option value="dark">Dark</option>
        </select>
      </label>
      <div class="setting">
        <p class="muted">While this page is open, it can tell you when you are needed and when work ends.</p>
        <${Button} icon="bell" onClick=${() => setNotifications(!notifies.value)}>
          ${notifies.value ? "Turn notifications off" : "Turn notifications on"}
        <//>
      </div>
      <div class="setting">
        <p class="muted">Logging out revokes this browser's token.</p>
        <${Button} kind="danger" onClick=${leave}>Log out<//>
      </div>
    </div>
  <//>`;
}

async function leave() {
  const text = "To come back, you need a new link from the daemon's machine.";
  if (!(await confirm({ title: "Log out?", text, action: "Log out", danger: true }))) return;
  await logOut();
  location.reload();
}
