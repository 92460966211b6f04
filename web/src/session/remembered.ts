/** Values that this tab keeps across pages and reloads, until its user signs out. */

import { type Signal, signal } from "@preact/signals";

const resets: (() => void)[] = [];

export function remembered<Value>(name: string, initial: Value): Signal<Value> {
  const value = keptInTab(name, initial);
  resets.push(() => {
    value.value = initial;
  });
  return value;
}

/** Like `remembered`, but it outlasts the session. */
export function keptInTab<Value>(name: string, initial: Value): Signal<Value> {
  const key = `milscope.${name} ${location.pathname}`;
  const value = signal<Value>(JSON.parse(sessionStorage.getItem(key) ?? "null") ?? initial);
  value.subscribe((current) => {
    try {
      sessionStorage.setItem(key, JSON.stringify(current));
    } catch {
      sessionStorage.removeItem(key); // too long to store, so it lasts only until a reload
    }
  });
  return value;
}

export function forgetRemembered(): void {
  for (const reset of resets) reset();
}
