// Starts the page.

import { start } from "./daemon/connection.js";
import { watchOverview } from "./daemon/overview.js";
import { App } from "./shell/app.js";
import { watchForNews } from "./shell/notifications.js";
import { html, render } from "./vendor/vendor.js";

start();
watchOverview();
watchForNews();
render(html`<${App} />`, document.body);
