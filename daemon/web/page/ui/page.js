// The parts from which a screen is laid out.

import { waitingCount } from "../daemon/overview.js";
import { html, useEffect } from "../vendor/vendor.js";
import { Icon } from "./icon.js";

/**
 * @param {{title: string, subtitle?: Children, back?: {href: string, label: string}, badges?: Children,
 *   actions?: Children, wide?: boolean, children?: Children}} props
 */
export function Page({ title, subtitle, back, badges, actions, wide, children }) {
  const waiting = waitingCount.value;
  useEffect(() => {
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${title} · agentd`;
  }, [title, waiting]);

  return html`<div class="page ${wide ? "wide" : ""}">
    <div class="page-head">
      ${
        back &&
        html`<a class="page-back" href=${back.href}>
        <${Icon} name="back" /><span class="truncate">${back.label}</span>
      </a>`
      }
      <div class="page-title">
        <div class="row"><h1>${title}</h1>${badges}</div>
        ${subtitle && html`<div class="page-subtitle">${subtitle}</div>`}
      </div>
      ${actions && html`<div class="row page-actions">${actions}</div>`}
    </div>
    ${children}
  </div>`;
}

/** @param {{title: string, count?: number, actions?: Children, children?: Children}} props */
export function Section({ title, count, actions, children }) {
  return html`<section class="section">
    <div class="row section-head">
      <h2 class="grow">${title}${count !== undefined && html` <span class="section-count">${count}</span>`}</h2>
      ${actions}
    </div>
    ${children}
  </section>`;
}

/** @param {{label: string, items: {label: Children, href: string, current?: boolean}[]}} props */
export function Tabs({ label, items }) {
  return html`<nav class="tabs" aria-label=${label}>
    ${items.map(
      (item) => html`<a href=${item.href} aria-current=${item.current ? "true" : undefined}>${item.label}</a>`,
    )}
  </nav>`;
}
