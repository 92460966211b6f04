/** The worklist's search, filters, order and page: keys of the address that the service takes as they are. */

import { signal } from "@preact/signals";
import { param, setParams } from "../address";

export const PAGE_SIZE = 50;
const FILTERS = ["search", "call", "no_call", "status", "warning"];

/** The list as it was last seen, so that a slide can lead back to it and on to its neighbours. */
export const lastList = signal({ link: "#/", slideIds: [] as string[] });

export function listQuery(): URLSearchParams {
  const query = new URLSearchParams();
  for (const name of [...FILTERS, "sort", "offset"]) {
    const value = param(name);
    if (value) query.set(name, value);
  }
  return query;
}

/** Change what is listed, and go back to its first page. */
export function refine(changes: Record<string, string | null>): void {
  setParams({ ...changes, offset: null });
}

export function isFiltered(): boolean {
  return FILTERS.some(param);
}

export function clearFilters(): void {
  refine(Object.fromEntries(FILTERS.map((name) => [name, null])));
}
