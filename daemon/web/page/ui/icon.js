// The page's icons, each one stroked path on a grid of 24.

import { html } from "../vendor/vendor.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";

/** @type {Record<string, string>} */
const PATHS = {
  agent: "M7 8h10a3 3 0 0 1 3 3v6a3 3 0 0 1-3 3H7a3 3 0 0 1-3-3v-6a3 3 0 0 1 3-3M12 8V4M9 13v2M15 13v2",
  alert: "M12 4 2.5 20h19zM12 10v4.5M12 17.3v.2",
  back: "M14.5 6l-6 6 6 6",
  bell: "M4.5 17h15L18 14v-4a6 6 0 0 0-12 0v4zM10 20.5h4",
  branch:
    "M7 3v13M4.5 18.5a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0M14.5 6.5a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0M17 9c0 4-10 2-10 7",
  chart: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  chat: "M6 4.5h12a2.5 2.5 0 0 1 2.5 2.5v7a2.5 2.5 0 0 1-2.5 2.5h-7L6.5 20v-3.5H6A2.5 2.5 0 0 1 3.5 14V7A2.5 2.5 0 0 1 6 4.5",
  check: "M5 12.5l4.5 4.5L19 7",
  chevron: "M9.5 6l6 6-6 6",
  circle: RING,
  clock: `${RING}M12 7v5l3 2`,
  diff: "M12 4v10M7 9h10M7 19h10",
  dot: "M10 12a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  external: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  file: "M6 3h8l5 5v13H6zM13.5 3v5.5H19",
  folder: "M3.5 5.5H10l2 2.5h8.5v11h-17z",
  globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18M12 3c5 5 5 13 0 18`,
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 2.5h5L16 13h5",
  info: `${RING}M12 11v5.5M12 7.7v.2`,
  list: "M9 6h11M9 12h11M9 18h11M4.5 6h.2M4.5 12h.2M4.5 18h.2",
  lock: "M5.5 11h13v9h-13zM8 11V8a4 4 0 0 1 8 0v3",
  pause: "M8.5 5v14M15.5 5v14",
  play: "M7 4.5v15L19 12z",
  plus: "M12 5v14M5 12h14",
  question: `${RING}M9.5 9.5a2.5 2.5 0 1 1 4 2c-1 .7-1.5 1.2-1.5 2.2M12 16.8v.2`,
  retry: "M19.5 13a7.5 7.5 0 1 1-2-6.3L20 9M20 4v5h-5",
  run: "M3 9.5h5v5H3zM16 3.5h5v5h-5zM16 15.5h5v5h-5zM8 12h4M16 6h-4v12h4",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5 20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M13 7a2 2 0 1 0 4 0a2 2 0 1 0-4 0M7 17a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  shield: "M12 3l7.5 3v6c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V6z",
  stop: "M6.5 6.5h11v11h-11z",
  terminal: "M5 7l5 5-5 5M13 17h6",
  tool: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  undo: "M9 5 4 10l5 5M4 10h11a4.5 4.5 0 0 1 0 9h-3",
  x: "M6 6l12 12M18 6 6 18",
};

/** @param {{name: string}} props */
export function Icon({ name }) {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name] ?? PATHS.dot} /></svg>`;
}
