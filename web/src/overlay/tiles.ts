/** Questions about a result's tiles. Each takes one pass over them, which is quick enough for half a million. */

import type { TileData } from "../api/results";
import { type Box, centreOf, isInside, type Point } from "../geometry";

export function tileBox(tiles: TileData, index: number): Box {
  return { x: tiles.x[index] ?? 0, y: tiles.y[index] ?? 0, width: tiles.width, height: tiles.height };
}

/** The tile that covers a point; where several do, the one whose centre is nearest. */
export function tileAt(tiles: TileData | undefined, point: Point | null | undefined): number | undefined {
  if (!tiles || !point) return undefined;
  let nearest: number | undefined;
  let nearestDistance = 0.5;
  for (let index = 0; index < tiles.count; index++) {
    const across = Math.abs((point.x - (tiles.x[index] ?? 0)) / tiles.width - 0.5);
    const down = Math.abs((point.y - (tiles.y[index] ?? 0)) / tiles.height - 0.5);
    const distance = Math.max(across, down);
    if (distance <= nearestDistance) [nearest, nearestDistance] = [index, distance];
  }
  return nearest;
}

/** The tiles that were assessed. */
export function assessedTiles({ count, flaws }: TileData): number[] {
  return [...Array(count).keys()].filter((index) => !flaws?.[index]);
}

/** The assessed tiles whose centres lie inside an outline, up to `limit`. A ring inside another is a hole. */
export function tilesInside(tiles: TileData, outline: Point[][], limit = Infinity): number[] {
  const found: number[] = [];
  for (const tile of assessedTiles(tiles)) {
    const centre = centreOf(tileBox(tiles, tile));
    if (outline.filter((ring) => isInside(centre, ring)).length % 2 && found.push(tile) >= limit) break;
  }
  return found;
}
