// Numbers, names and messages as people read them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

/** @param {number} amount */
export function dollars(amount) {
  return amount > 0 && amount < 0.005 ? "<$0.01" : DOLLARS.format(amount);
}

/**
 * What some model calls cost or, if a price is unknown, how many tokens they took.
 * @param {Api.Usage | undefined} usage
 */
export function cost(usage) {
  const tokens = usage ? usage.inputTokens + usage.outputTokens : 0;
  if (usage?.cost || (usage?.cost === 0 && !usage.unreported)) return dollars(usage.cost);
  if (usage?.unreported) return tokens > 0 ? `at least ${count(tokens)} tokens` : "cost unknown";
  return tokens > 0 ? `${count(tokens)} tokens` : dollars(0);
}

/**
 * How many tokens went in and came out. Another vendor's agent may have reported none.
 * @param {Api.Usage | undefined} usage
 * @param {(word: string) => Children} [style] Draws the words between the numbers.
 * @returns {Children}
 */
export function tokenCounts(usage, style = (word) => word) {
  const { inputTokens = 0, outputTokens = 0, unreported = false } = usage ?? {};
  if (unreported && inputTokens + outputTokens === 0) return "unknown";
  return [unreported && style("at least "), count(inputTokens), style(" in, "), count(outputTokens), style(" out")];
}

/** @param {number} amount */
export function count(amount) {
  return COMPACT.format(amount).replace("K", "k");
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function plural(amount, noun) {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 9950) return `${(Math.max(ms, 0) / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return `${seconds} s`;
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {string} path */
export function baseName(path) {
  return path.split("/").findLast(Boolean) ?? path;
}

/**
 * A name of the protocol in words: "needsReview" is "needs review".
 * @param {string} name
 */
export function words(name) {
  return name.replace(/[A-Z]/g, " $&").replaceAll("_", " ").toLowerCase();
}

/**
 * The daemon's messages start in lower case, to follow "error:". A path or a name keeps its case.
 * @param {string} message
 */
export function sentence(message) {
  return message.replace(/^(?!agent|git )[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
}
