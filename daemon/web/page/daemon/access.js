// What this browser may do. The daemon enforces it; the page only avoids offering what would be refused.

import { signal } from "../vendor/vendor.js";
import { may as allows } from "./login.js";

export const DEVICE_LIMITS =
  "A paired device can read, answer and comment on runs. It cannot start, steer or stop work, or change files or settings.";

export const rights = signal(/** @type {Parameters<typeof allows>[0] | undefined} */ (undefined));

/** @param {keyof Api.Params} method */
export function may(method) {
  return rights.value !== undefined && allows(rights.value, method);
}

export function isDevice() {
  return rights.value?.kind === "device";
}
