// Starts the page.

import { start } from "./daemon/connection.js";
import { watchOverview } from "./daemon/overview.js";
import { App } from "./shell/app.js";
import { watchForNews } from "./shell/notifications.js";
import { route } from "./shell/routes.js";
import { preload } from "./shell/screens.js";
import { html, render } from "./vendor/vendor.js";

start();
preload(route.value.path);
watchOverview();
watchForNews();
render(html`<${App} />`, document.body);
