/** How the user has chosen to see a layer. All but `isBare` is in the address. */

import { signal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import { numberParam, param } from "../address";
import type { Layer } from "../api/results";
import { clamp } from "../geometry";
import { flawMaps, Heatmap } from "../overlay/heatmap";
import type { Marks, Scene } from "../overlay/scene";
import type { Analysis } from "../slide/analysis";
import { useShownLayer } from "./shown";

const DEFAULT_OPACITY = 0.7;

/** True while the user holds the key or the button that shows the bare tissue. */
export const isBare = signal(false);

export function opacity(): number {
  return clamp(numberParam("opacity") ?? DEFAULT_OPACITY, 0, 1);
}

export function isSmooth(): boolean {
  return param("style") === "smooth";
}

/** Layers of one kind share a unit, and so a threshold. */
export function thresholdKey(layer: Layer): string {
  return `min_${layer.kind}`;
}

export function threshold(layer: Layer): number {
  return numberParam(thresholdKey(layer)) ?? 0;
}

/** The layer under the marks. The bare tissue keeps only the outlines. */
export function useScene(analysis: Analysis | undefined, layer: Layer | undefined, marks: Marks): Scene {
  useShownLayer(analysis, layer);
  const tiles = analysis?.tiles;
  const [least, smooth, alpha, bare] = [layer ? threshold(layer) : 0, isSmooth(), opacity(), isBare.value];
  const heatmap = useMemo(
    () => tiles && layer && new Heatmap(tiles, layer, least, smooth),
    [tiles, layer, least, smooth],
  );
  const flaws = useMemo(() => (tiles && layer ? flawMaps(tiles, layer) : []), [tiles, layer]);
  return useMemo(
    () =>
      bare
        ? { flaws: [], opacity: 0, outlines: marks.outlines }
        : { ...marks, heatmap: marks.lit ? undefined : heatmap, flaws, opacity: alpha },
    [heatmap, flaws, alpha, marks, bare],
  );
}
