/** The pictures that are on the screen, so that a download of the view can gather them. */

import { useEffect, useRef } from "preact/hooks";
import type { Layer, Result } from "../api/results";

export interface Pane {
  title: string;
  /** Of one size, lowest first. */
  canvases: [HTMLCanvasElement, ...HTMLCanvasElement[]];
  result?: Result;
  /** The layer whose colours it shows. */
  layer?: Layer;
  /** Screen pixels per image pixel, if it shows tissue. */
  scale?: number | null;
}

const shown = new Set<{ current: () => Pane | null }>();

/** `describe` gives null while the pane's picture is not complete. */
export function usePane(describe: () => Pane | null): void {
  const latest = useRef(describe);
  latest.current = describe;
  useEffect(() => {
    shown.add(latest);
    return () => void shown.delete(latest);
  }, []);
}

/** Null if any is not complete. */
export function shownPanes(): Pane[] | null {
  const panes = [...shown].map(({ current }) => current());
  return panes.length > 0 && panes.every((pane) => pane !== null) ? panes : null;
}
