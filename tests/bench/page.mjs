// Times how soon a view of the page is usable, for workloads/page.py. It prints the times in milliseconds, as JSON.

import { launch } from "../e2e/page/launch.mjs";

const LOADS = 5;

/**
 * One thing that must be on the screen. With `click`, its first element is then clicked.
 * @typedef {{selector: string, count?: number, text?: string, click?: boolean}} Step
 */

const [link, path, steps] = process.argv.slice(2);
const browser = await launch();
const viewport = { width: 1280, height: 800 };

const door = await browser.newPage({ viewport });
await door.goto(link);
await door.getByRole("heading", { name: "Inbox" }).waitFor();
const storageState = await door.context().storageState();
await door.close();

const times = [];
for (let load = 0; load < LOADS; load++) {
  // Each load has the log-in, and an empty cache.
  const page = await browser.newPage({ viewport, storageState });
  await page.addInitScript(`window.usableAt = (${watch})(${steps})`);
  await page.goto(`${new URL(link).origin}/#${path}`, { waitUntil: "commit" });
  times.push(await page.evaluate("window.usableAt"));
  await page.close();
}
await browser.close();
console.log(JSON.stringify(times));

/**
 * Runs in the page. Returns the time from the start of the navigation until the last step has been painted.
 * @param {Step[]} steps
 */
async function watch(steps) {
  const frame = () => new Promise(requestAnimationFrame);
  for (const { selector, count = 1, text = "", click } of steps) {
    const find = () => [...document.querySelectorAll(selector)].filter((found) => found.textContent?.includes(text));
    while (find().length < count) {
      if (performance.now() > 60_000) throw new Error(`the page never showed ${selector}`);
      await frame();
    }
    if (click) /** @type {HTMLElement} */ (find()[0]).click();
  }
  await frame();
  await frame();
  return performance.now();
}
