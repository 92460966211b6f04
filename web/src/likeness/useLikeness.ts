/** The tile or region that others are compared with. The address holds it as `like`: a point, or a ring. */

import { useMemo } from "preact/hooks";
import { param, setParams } from "../address";
import type { Likeness } from "../api/results";
import { type Resource, useResource } from "../api/useResource";
import { type Box, boxOf, corners, type Point, parsePoints, writePoints } from "../geometry";
import { tileAt, tileBox } from "../overlay/tiles";
import type { Analysis } from "../slide/analysis";

export const LIKENESS = "likeness";
// A lasso has a point for every move of the mouse, which is more than an address should hold.
const MOST_CORNERS = 60;

export interface Example {
  kind: "tile" | "region";
  box: Box;
  outline: Point[];
  /** How the service's routes are told of it. */
  query: string;
}

export function useLikeness({ jobId, tiles }: Analysis): { example?: Example; likeness: Resource<Likeness> } {
  const like = param("like");
  const example = useMemo((): Example | undefined => {
    const points = parsePoints(like);
    if (points.length > 2) {
      return { kind: "region", box: boxOf(points), outline: points, query: `region=${writePoints(points)}` };
    }
    const tile = tileAt(tiles, points[0]);
    if (!tiles || tile === undefined) return undefined;
    const box = tileBox(tiles, tile);
    return { kind: "tile", box, outline: corners(box), query: `tile=${tile}` };
  }, [like, tiles]);
  const likeness = useResource<Likeness>(example ? `jobs/${jobId}/likeness?${example.query}` : null);
  return { example, likeness };
}

/** Show the likeness to the tile at one point, or to the region inside a ring. */
export function showLikeness(points: Point[]): void {
  const step = Math.ceil(points.length / MOST_CORNERS);
  setParams({ like: writePoints(points.filter((_, index) => index % step === 0)), layer: LIKENESS });
}

export function closeLikeness(): void {
  setParams({ like: null, layer: null });
}
