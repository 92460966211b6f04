/**
 * The tiles that are lit on the map. The address holds how they were chosen, as `lit`: `tissue:` or `map:` and
 * a ring, or a layer's name and one of its categories, as in `label:1`.
 */

import { useMemo } from "preact/hooks";
import { param, setParams } from "../address";
import type { FeatureMap, TileData } from "../api/results";
import { isInside, type Point, parsePoints, thinned, writePoints } from "../geometry";
import { assessedTiles, tilesInside } from "../overlay/tiles";

/** The map runs from 0 to 1, and the address holds whole numbers. */
const MAP_STEPS = 10_000;

export function lightTissue(ring: Point[]): void {
  setParams({ lit: `tissue:${writePoints(thinned(ring))}` });
}

export function lightPoints(ring: Point[]): void {
  const scaled = thinned(ring).map(({ x, y }) => ({ x: x * MAP_STEPS, y: y * MAP_STEPS }));
  setParams({ lit: `map:${writePoints(scaled)}` });
}

export function lightCategory(layerName: string, value: number): void {
  setParams({ lit: `${layerName}:${value}` });
}

export function lightNothing(): void {
  setParams({ lit: null });
}

export function useLitTiles(tiles?: TileData, map?: FeatureMap): number[] | undefined {
  const lit = param("lit");
  return useMemo(() => {
    const [by = "", value = ""] = lit?.split(":") ?? [];
    if (!tiles || !value) return undefined;
    const ring = parsePoints(value);
    const isLit = (tile: number) =>
      by === "map"
        ? !!map && isInside({ x: (map.x[tile] ?? 0) * MAP_STEPS, y: (map.y[tile] ?? 0) * MAP_STEPS }, ring)
        : tiles.values[by]?.[tile] === Number(value);
    const chosen = by === "tissue" ? tilesInside(tiles, [ring]) : assessedTiles(tiles).filter(isLit);
    return chosen.length > 0 ? chosen : undefined;
  }, [lit, tiles, map]);
}
