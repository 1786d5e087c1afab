// Keeps the end of a growing page in view, until the reader scrolls away from it.

import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/vendor.js";

/** This many pixels from the end count as the end. */
const NEAR = 60;

/** @param {number} start Changes when content is added at the top, which must not move what is being read. */
export function useEnd(start) {
  const page = document.documentElement;
  const follows = useRef(true);
  const [isAway, setAway] = useState(false);
  const jump = () => scrollTo(0, page.scrollHeight);

  useEffect(() => {
    let lastY = scrollY;
    const onScroll = () => {
      // Growth moves the end away too, but only the reader scrolls up.
      if (page.scrollHeight - scrollY - innerHeight < NEAR) follows.current = true;
      else if (scrollY < lastY) follows.current = false;
      lastY = scrollY;
      setAway(!follows.current);
    };
    // Someone who opens a call wants to read it from its top.
    const onToggle = (/** @type {Event} */ { target }) => {
      if (!(target instanceof HTMLDetailsElement && target.open && target.closest(".transcript"))) return;
      follows.current = false;
      requestAnimationFrame(onScroll);
    };
    addEventListener("scroll", onScroll, { passive: true });
    addEventListener("toggle", onToggle, true);
    return () => {
      removeEventListener("scroll", onScroll);
      removeEventListener("toggle", onToggle, true);
    };
  }, []);

  const shownStart = useRef(start);
  // This is read before the new content is in the page.
  const fromEnd = shownStart.current === start ? undefined : page.scrollHeight - scrollY;
  useLayoutEffect(() => {
    shownStart.current = start;
    if (fromEnd !== undefined) scrollTo(0, page.scrollHeight - fromEnd);
    else if (follows.current) jump();
  });
  return { isAway, jump };
}
