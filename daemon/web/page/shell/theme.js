// The choice between light and dark.

import { stored } from "./stored.js";

/** `system`, `light` or `dark`. */
export const theme = stored("theme", "system");

theme.subscribe((name) => {
  document.documentElement.dataset.theme = name;
});
