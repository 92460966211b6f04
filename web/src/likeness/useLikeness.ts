/**
 * The tile or region that others are compared with. The address holds it as `like`: a point in a tile, the
 * two corners of one of the result's lesions or regions, or a ring that was drawn.
 */

import { useMemo } from "preact/hooks";
import { param, setParams } from "../address";
import type { Layer, Likeness } from "../api/results";
import { type Resource, useResource } from "../api/useResource";
import { findLesions, outlineOfRegion } from "../evidence/findings";
import {
  type Box,
  boxOf,
  corners,
  type Point,
  parsePoints,
  thinned,
  writeBox,
  writePoints,
} from "../geometry";
import { tileAt, tileBox, tilesInside } from "../overlay/tiles";
import type { Analysis } from "../slide/analysis";

export const LIKENESS = "likeness";

export interface Example {
  kind: "tile" | "region";
  box: Box;
  outline: Point[][];
  /** How the service's routes are told of it. */
  query: string;
}

export function useLikeness(analysis: Analysis): {
  example?: Example;
  layer?: Layer;
  likeness: Resource<Likeness>;
  isLoading: boolean;
} {
  const like = param("like");
  const example = useMemo(
    () => exampleAt(parsePoints(like), analysis),
    [like, analysis.tiles, analysis.regions],
  );
  const likeness = useResource<Likeness>(example ? `jobs/${analysis.jobId}/likeness?${example.query}` : null);
  const layer = useMemo(
    () => likeness.data && { ...likeness.data.layer, query: example?.query },
    [likeness.data],
  );
  const isLoading = example ? !likeness.data && !likeness.error : parsePoints(like).length === 2;
  return { example, layer, likeness, isLoading };
}

function exampleAt(points: Point[], { result, tiles, regions }: Analysis): Example | undefined {
  const box = boxOf(points);
  const drawn = (ring: Point[]): Example => ({
    kind: "region",
    box,
    outline: [ring],
    query: `region=${writePoints(ring)}`,
  });
  if (points.length > 2) return drawn(points);
  if (!tiles) return undefined;
  if (points.length === 2) {
    const lesion = findLesions(result).findIndex((each) => writeBox(each.box) === writeBox(box));
    if (lesion >= 0) return { ...drawn(corners(box)), query: `lesion=${lesion}` };
    const outline = outlineOfRegion(regions, box);
    if (!outline) return (result.lesions ?? regions) && drawn(corners(box));
    // No one ring can describe a region that has several pieces or holes, so one of its tiles names it.
    const [tile] = tilesInside(tiles, outline, 1);
    return { kind: "region", box, outline, query: `focus=${tile}` };
  }
  const tile = tileAt(tiles, points[0]);
  if (tile === undefined) return undefined;
  return {
    kind: "tile",
    box: tileBox(tiles, tile),
    outline: [corners(tileBox(tiles, tile))],
    query: `tile=${tile}`,
  };
}

export function showLikeness(points: Point[]): void {
  setParams({ like: writePoints(thinned(points)), layer: LIKENESS });
}

export function closeLikeness(): void {
  setParams({ like: null, layer: null });
}
