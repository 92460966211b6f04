/** The page's state lives in the address's fragment, `#/path?key=value`, so that a link reproduces it. */

import { computed, signal } from "@preact/signals";
import { restoreScroll, saveScroll } from "./ui/scroll";

type Changes = Record<string, string | number | null>;

// Browsers limit how often the address may be replaced, and a slider changes it on every frame.
const WRITE_DELAY_MS = 150;

const address = signal(parse(location.href));
let pendingWrite: number | undefined;

export const path = computed(() => address.value.pathname);

export function param(name: string): string | null {
  return address.value.searchParams.get(name);
}

export function numberParam(name: string): number | null {
  const value = Number.parseFloat(param(name) ?? "");
  return Number.isFinite(value) ? value : null;
}

/** Change the current address without adding to the history. Null or "" removes a key. */
export function setParams(changes: Changes): void {
  const next = new URL(address.peek());
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") next.searchParams.delete(name);
    else next.searchParams.set(name, String(value));
  }
  address.value = next;
  writeSoon();
}

/** Change the current address as a new step in the history, which the Back button undoes. */
export function pushParams(changes: Changes): void {
  const link = currentLink();
  saveScroll(link);
  history.replaceState(null, "", link); // the last change may not have been written yet
  setParams(changes);
  if (currentLink() !== link) history.pushState(null, "", currentLink());
}

export function currentLink(): string {
  const { pathname, search } = address.value;
  return new URL(`#${pathname}${search.replaceAll("%2C", ",").replaceAll("%3A", ":")}`, location.href).href;
}

export function followAddressBar(): void {
  history.scrollRestoration = "manual";
  restoreScroll(currentLink());
  addEventListener("pagehide", () => saveScroll(currentLink()));
  addEventListener("hashchange", (event) => {
    saveScroll(currentLink());
    address.value = parse(event.newURL);
    restoreScroll(currentLink());
    writeSoon();
  });
}

function writeSoon(): void {
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(() => history.replaceState(null, "", currentLink()), WRITE_DELAY_MS);
}

function parse(href: string): URL {
  return new URL(`${location.origin}/${new URL(href).hash.replace(/^#\/*/, "")}`);
}
