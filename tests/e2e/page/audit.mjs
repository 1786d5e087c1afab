// What must hold on every screen.

import { load } from "./launch.mjs";

export const SIZES = { desktop: { width: 1280, height: 800 }, phone: { width: 390, height: 844 } };

/**
 * Returns the faults of what the page shows now, at both sizes and in both themes.
 * @param {import("./launch.mjs").Page} page
 */
export async function audit(page) {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(load("axe-core").source);
  const faults = await page.evaluate(injectedMarkup);
  const before = page.viewportSize() ?? SIZES.desktop;

  for (const [name, size] of Object.entries(SIZES)) {
    await page.setViewportSize(size);
    for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
      await page.emulateMedia({ colorScheme });
      // Only the colours differ between the themes.
      const found = await page.evaluate(layoutFaults, colorScheme === "dark" ? { runOnly: ["color-contrast"] } : {});
      faults.push(...found.map((fault) => `${name}, ${colorScheme}: ${fault}`));
    }
  }
  await page.setViewportSize(before);
  return faults;
}

/** Runs in the page. Finds what the tests' hostile text would make if it were taken for markup. */
function injectedMarkup() {
  const made =
    "body :is(script, iframe, style, .hostile, [onerror], img:not([src='icon.svg']), a[href^='javascript' i])";
  const faults = [...document.querySelectorAll(made)].map((element) => `markup from text: ${element.outerHTML}`);
  return "pwned" in window ? [...faults, "a script from text has run"] : faults;
}

/**
 * Runs in the page.
 * @param {object} options For axe.
 */
async function layoutFaults(options) {
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  /** @type {{violations: {id: string, nodes: {html: string, failureSummary: string}[]}[]}} */
  const { violations } = await /** @type {any} */ (window).axe.run({
    resultTypes: ["violations"],
    preload: false,
    ...options,
  });
  const faults = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}\n${nodes[0].failureSummary}`);
  const { scrollWidth, clientWidth } = document.documentElement;
  return scrollWidth > clientWidth ? [...faults, `the page is ${scrollWidth} pixels wide`] : faults;
}
