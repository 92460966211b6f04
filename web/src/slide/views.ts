/** The slide page's views. The address names one in `view`. */

import { param, setParams } from "../address";
import type { Analysis } from "./analysis";

const VIEWS = [
  { value: "", text: "Slide" },
  { value: "branches", text: "Branches", key: "b" },
  { value: "map", text: "Map", key: "m" },
  { value: "compare", text: "Compare", key: "v" },
  { value: "correct", text: "Correct", key: "c" },
] as const;

export type View = (typeof VIEWS)[number]["value"];

/** A slide with no result can only be looked at and corrected. */
export function availableViews(analysis?: Analysis) {
  return VIEWS.filter(({ value }) =>
    value === "branches" ? analysis?.result.branches.length : analysis || value === "" || value === "correct",
  );
}

export function currentView(analysis?: Analysis): View {
  return availableViews(analysis).find(({ value }) => value === param("view"))?.value ?? "";
}

/** Each view's key opens it, or leads back to the slide. */
export function viewKeys(analysis?: Analysis): Record<string, () => void> {
  return Object.fromEntries(
    availableViews(analysis).flatMap((view) =>
      "key" in view
        ? [[view.key, () => setParams({ view: currentView(analysis) === view.value ? null : view.value })]]
        : [],
    ),
  );
}
