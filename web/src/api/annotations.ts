/** A slide's annotations, and the tiles that a cohort offers for review. */

import type { Point } from "../geometry";
import type { AnnotationFeature } from "./types";

export type { AnnotationRevision, Annotations, ReviewQueue, ReviewTile } from "./types";

/** Until the service has stored it, a feature has no author. */
export type Feature = Pick<AnnotationFeature, "type" | "id" | "geometry" | "properties" | "label"> &
  Partial<Pick<AnnotationFeature, "author" | "created_at">>;

/** QuPath's class for what is to be left out. Training takes nothing from such a region. */
export const IGNORE = "Ignore*";

export function annotationsUrl(slideId: string): string {
  return `slides/${slideId}/annotations`;
}

export function newRegion(ring: Point[], label: string): Feature {
  const positions = ring.map(({ x, y }) => [Math.round(x), Math.round(y)]);
  return {
    type: "Feature",
    id: newUuid(),
    geometry: { type: "Polygon", coordinates: [[...positions, positions[0]]] },
    properties: { objectType: "annotation", classification: { name: label } },
    label,
  };
}

/** The rings, lines and points of a geometry, each as its positions. */
export function pathsOf({ type, coordinates, geometries }: Feature["geometry"]): Point[][] {
  if (Array.isArray(geometries)) return geometries.flatMap((part) => pathsOf(part ?? {}));
  const paths = (nested: unknown): Point[][] => {
    if (!Array.isArray(nested) || nested.length === 0) return [];
    if (!Array.isArray(nested[0])) return paths([nested]);
    if (Array.isArray(nested[0][0])) return nested.flatMap(paths);
    const points = nested.map(([x, y]) => ({ x: Number(x), y: Number(y) }));
    return type === "MultiPoint" ? points.map((point) => [point]) : [points];
  };
  return paths(coordinates);
}

// crypto.randomUUID is missing on a page that is served over plain HTTP.
function newUuid(): string {
  const digits = [...crypto.getRandomValues(new Uint8Array(32))].map((byte) => (byte % 16).toString(16));
  return digits.join("").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
