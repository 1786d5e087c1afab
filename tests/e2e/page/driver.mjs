// Drives one page for browser.rs. Each line of input is a command, and gets one numbered line as its answer.

import { join } from "node:path";
import { createInterface } from "node:readline";
import { audit, SIZES } from "./audit.mjs";
import { launch } from "./launch.mjs";

/** A selector that is not found after this many presses of Tab cannot be reached by keyboard. */
const MAX_TABS = 200;

const [address, timeoutMs] = process.argv.slice(2);
const { origin } = new URL(address);
const browser = await launch();
const context = await browser.newContext({
  viewport: SIZES.desktop,
  reducedMotion: "reduce",
  permissions: ["notifications"],
});
context.setDefaultTimeout(Number(timeoutMs));
const page = await context.newPage();

/** What went wrong in the browser, outside any command. @type {string[]} */
const incidents = [];
page.on("pageerror", (error) => incidents.push(`error in the page: ${error.stack}`));
page.on("request", (request) => {
  if (!request.url().startsWith(`${origin}/`) || request.url().includes("leaked"))
    incidents.push(`request for ${request.url()}`);
});
page.on("response", (response) => response.status() === 404 && incidents.push(`no file at ${response.url()}`));
await page.addInitScript(observe);

const folder = process.env.AGENTD_PAGE_DIR;
if (folder) {
  // Chromium lets a document reach the loopback only if it came from there, so index.html is the daemon's own.
  await page.route(/\.(js|css)$/, (route) =>
    route.fulfill({ path: join(folder, new URL(route.request().url()).pathname) }),
  );
}

/** @param {string} selector */
const shown = (selector) => page.locator(selector).filter({ visible: true });

/** @type {Record<string, (...given: any[]) => unknown>} */
const commands = {
  visit: (url) => page.goto(url).then(() => null),
  go: (path) => page.evaluate((hash) => location.assign(hash), `#${path}`),
  resize: (/** @type {keyof typeof SIZES} */ size) => page.setViewportSize(SIZES[size]),
  click: (selector) => shown(selector).first().click(),
  fill: (selector, text) => shown(selector).first().fill(text),
  select: (selector, value) => shown(selector).first().selectOption(value),
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
  wait: (selector) => shown(selector).first().waitFor(),
  gone: (selector) => shown(selector).first().waitFor({ state: "detached" }),
  text: (selector) => shown(selector).first().innerText(),
  count: (selector) => shown(selector).count(),
  eval: (expression) => page.evaluate(expression),
  audit: async () => [...(await audit(page)), ...incidents.splice(0)],
  async tabTo(selector) {
    const target = shown(selector).first();
    for (let presses = 0; presses < MAX_TABS; presses++) {
      if (await target.evaluate((element) => element === document.activeElement)) return;
      await page.keyboard.press("Tab");
    }
    throw new Error("Tab does not reach it");
  },
};

let number = 0;
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...given] = JSON.parse(line);
  let answer;
  try {
    answer = { value: (await commands[name](...given)) ?? null };
  } catch (error) {
    const text = await page.evaluate("document.body.innerText").catch(String);
    answer = { error: `${error}\n${incidents.join("\n")}\nThe page shows:\n${String(text).slice(-4000)}` };
  }
  console.log(`${JSON.stringify(answer)}\nanswered ${++number}.`);
}
await browser.close();

/** Runs in the page before its own scripts. */
function observe() {
  addEventListener("securitypolicyviolation", (event) => {
    reportError(new Error(`the policy's ${event.violatedDirective} blocked ${event.blockedURI}`));
  });

  /** @type {string[]} */
  const notifications = [];
  const Notifying = new Proxy(Notification, {
    construct(Real, [title, options]) {
      notifications.push(`${title}: ${options.body}`);
      return new Real(title, options);
    },
  });

  /** @type {WebSocket[]} */
  const sockets = [];
  const Socket = new Proxy(WebSocket, {
    construct(Real, [url, protocols]) {
      sockets.push(new Real(url, protocols));
      return /** @type {WebSocket} */ (sockets.at(-1));
    },
  });
  // After a phone's sleep a socket seems open, but nothing passes and it never reports its end.
  const deadenSockets = () => {
    for (const socket of sockets) Object.assign(socket, { onmessage: null, onclose: null, send() {}, close() {} });
  };
  Object.assign(window, { Notification: Notifying, WebSocket: Socket, notifications, deadenSockets });
}
