/** The worklist's search, filters, order and page. They are kept in the address, under the API's names. */

import { param, pushParams, setParams } from "../address";
import { inProject } from "../api/http";

const FILTERS = ["search", "call", "no_call", "status", "warning"];

export function listQuery(): URLSearchParams {
  const query = new URLSearchParams();
  for (const name of [...FILTERS, "sort", "offset"]) {
    const value = param(name);
    if (value) query.set(name, value);
  }
  return query;
}

/** The address of the whole list as a table. */
export function exportLink(): string {
  const query = listQuery();
  query.delete("offset");
  return inProject(`slides/summary.csv?${query}`);
}

/** Change what is listed, and go back to its first page. */
export function refine(changes: Record<string, string | null>): void {
  pushParams({ ...changes, offset: null });
}

/** A search is one step in the history, however many letters are typed. */
export function searchFor(text: string): void {
  const change = text && param("search") ? setParams : pushParams;
  change({ search: text, offset: null });
}

export function isFiltered(): boolean {
  return FILTERS.some(param);
}

export function clearFilters(): void {
  refine(Object.fromEntries(FILTERS.map((name) => [name, null])));
}
