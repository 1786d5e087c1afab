// The two measures of spending.

import { count, dollars } from "../text/format.js";

/**
 * @typedef {{name: string, label: string, of: (group: Api.Spending) => number, format: (amount: number) => string,
 *   show: (group: Api.Spending) => string}} Unit
 */

/** @type {Unit} */
export const COST = {
  name: "cost",
  label: "Cost",
  of: (group) => group.usage.cost ?? group.knownCost ?? 0,
  format: dollars,
  show(group) {
    if (group.usage.cost !== undefined) return dollars(group.usage.cost);
    return group.knownCost ? `≥ ${dollars(group.knownCost)}` : "unknown";
  },
};

/** @type {Unit} */
export const TOKENS = {
  name: "tokens",
  label: "Tokens",
  of: ({ usage }) => usage.inputTokens + usage.outputTokens,
  format: count,
  show(group) {
    const tokens = TOKENS.of(group);
    if (!group.usage.unreported) return count(tokens);
    return tokens > 0 ? `≥ ${count(tokens)}` : "unknown";
  },
};
