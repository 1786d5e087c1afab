// Starts headless Chromium so that it can reach nothing but 127.0.0.1.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

/** Loads a package from daemon/web/node_modules. */
export const load = createRequire(new URL("../../../daemon/web/", import.meta.url));

/** @typedef {import("../../../daemon/web/node_modules/playwright-core/index.js").Page} Page */
/** @type {typeof import("../../../daemon/web/node_modules/playwright-core/index.js")} */
const { chromium } = load("playwright-core");

export function launch() {
  const name = process.env.CHROMIUM ?? "chromium";
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", 'command -v "$0"', name], { encoding: "utf8" }).trim(),
    args: [
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      "--no-proxy-server",
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
}
