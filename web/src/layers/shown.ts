/** The layers that are on the screen, so that the Download menu offers pictures of those. */

import { signal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import type { Layer } from "../api/results";
import type { Analysis } from "../slide/analysis";

export interface ShownLayer {
  analysis: Analysis;
  layer: Layer;
}

export const shownLayers = signal<ShownLayer[]>([]);

export function useShownLayer(analysis?: Analysis, layer?: Layer): void {
  useEffect(() => {
    if (!analysis || !layer) return;
    const shown = { analysis, layer };
    shownLayers.value = [...shownLayers.peek(), shown];
    return () => {
      shownLayers.value = shownLayers.peek().filter((other) => other !== shown);
    };
  }, [analysis, layer]);
}
