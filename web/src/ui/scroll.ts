/** Each address keeps its scroll position. The browser cannot restore it, because a list arrives too late. */

import { remembered } from "../session/remembered";

const MOST_KEPT = 50;

const positions = remembered<[link: string, top: number][]>("scroll", []);
let restoring = new AbortController();

export function saveScroll(link: string): void {
  restoring.abort();
  const others = positions.value.filter(([other]) => other !== link);
  // A sign-in link holds a token, which is never stored.
  positions.value =
    scrollY > 0 && !link.includes("token=") ? [...others.slice(-MOST_KEPT), [link, scrollY]] : others;
}

/** Scroll to the saved position once the page is long enough, unless the user acts first. */
export function restoreScroll(link: string): void {
  restoring = new AbortController();
  const { signal } = restoring;
  const top = positions.value.find(([other]) => other === link)?.[1] ?? 0;
  const growth = new ResizeObserver(() => {
    scrollTo(0, top);
    if (scrollY > top - 1) restoring.abort();
  });
  growth.observe(document.body);
  signal.addEventListener("abort", () => growth.disconnect());
  for (const input of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(input, () => restoring.abort(), { signal });
  }
}
