// A button that knows when its action is under way, has failed, or is not this device's to take.

import { DEVICE_LIMITS, may } from "../daemon/access.js";
import { sentence } from "../text/format.js";
import { html, useState } from "../vendor/vendor.js";
import { Icon } from "./icon.js";
import { toast } from "./toast.js";

/**
 * Further props go to the element.
 * @param {{kind?: "primary" | "danger" | "quiet", icon?: string, needs?: keyof Api.Params, disabled?: boolean,
 *   busy?: boolean, type?: "button" | "submit", title?: string, class?: string,
 *   onClick?: (event: MouseEvent) => unknown, children?: Children}} props
 */
export function Button({ kind, icon, needs, disabled, busy, type = "button", onClick, children, ...rest }) {
  const [isRunning, setRunning] = useState(false);
  const isBusy = busy || isRunning;
  const isForbidden = needs !== undefined && !may(needs);

  /** @param {MouseEvent} event */
  const click = async (event) => {
    if (isForbidden || isBusy) {
      event.preventDefault();
      if (isForbidden) toast(DEVICE_LIMITS);
      return;
    }
    try {
      const result = onClick?.(event);
      if (result instanceof Promise) {
        setRunning(true);
        await result;
      }
    } catch (error) {
      toast(sentence(/** @type {Error} */ (error).message), "bad");
    }
    setRunning(false);
  };

  // Unlike `disabled`, `aria-disabled` keeps the focus, and lets a tap ask for the reason.
  const shownIcon = isForbidden ? "lock" : icon;
  return html`<button
    ...${rest}
    class="button ${kind ?? ""} ${rest.class ?? ""}"
    type=${type}
    disabled=${disabled}
    aria-disabled=${isForbidden || isBusy ? "true" : undefined}
    title=${isForbidden ? DEVICE_LIMITS : rest.title}
    onClick=${click}
  >
    ${isBusy ? html`<i class="spinner" />` : shownIcon && html`<${Icon} name=${shownIcon} />`}${children}
  </button>`;
}
