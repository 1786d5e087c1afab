// Draws a long list in parts.

import { plural } from "../text/format.js";
import { Button } from "../ui/button.js";
import { html, useState } from "../vendor/vendor.js";

/** One press of the button adds at most this many items. */
const MAX_STEP = 1000;

/**
 * @template Item
 * @param {Item[]} items
 * @param {number} count How many are drawn at first.
 * @param {string} noun
 * @returns {[Item[], Children]} The items to draw, and the button that says how many more there are.
 */
export function useFirst(items, count, noun) {
  const [limit, setLimit] = useState(count);
  const rest = items.length - limit;
  const label = rest > MAX_STEP ? `${MAX_STEP.toLocaleString("en")} of ` : "";
  const more = html`<div class="more">
    <${Button} kind="quiet" icon="down" onClick=${() => setLimit(limit + MAX_STEP)}>
      Show ${label}${plural(rest, `more ${noun}`)}
    <//>
  </div>`;
  return [items.slice(0, limit), rest > 0 && more];
}
