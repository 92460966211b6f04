/** Questions about a result's tiles. Each is one pass over them, quick enough for half a million. */

import type { TileData } from "../api/results";
import type { Box, Point } from "../geometry";

export function tileBox(tiles: TileData, index: number): Box {
  return { x: tiles.x[index] ?? 0, y: tiles.y[index] ?? 0, width: tiles.width, height: tiles.height };
}

/** The tile that covers a point; where several do, the one whose centre is nearest. */
export function tileAt(tiles: TileData, point: Point): number | null {
  let nearest: number | null = null;
  let nearestDistance = 0.5;
  for (let index = 0; index < tiles.count; index++) {
    const across = Math.abs((point.x - (tiles.x[index] ?? 0)) / tiles.width - 0.5);
    const down = Math.abs((point.y - (tiles.y[index] ?? 0)) / tiles.height - 0.5);
    const distance = Math.max(across, down);
    if (distance <= nearestDistance) [nearest, nearestDistance] = [index, distance];
  }
  return nearest;
}

/** The tiles whose values are furthest from zero, furthest first. Flawed ones are no findings. */
export function strongestTiles(
  values: number[],
  limit: number,
  flaws?: number[],
): { index: number; value: number }[] {
  const best: { index: number; value: number }[] = [];
  values.forEach((value, index) => {
    const [strength, weakest] = [Math.abs(value), best[limit - 1]];
    if (flaws?.[index]) return;
    if (weakest && strength <= Math.abs(weakest.value)) return;
    best.splice(best.findLastIndex((other) => Math.abs(other.value) >= strength) + 1, 0, { index, value });
    best.length = Math.min(best.length, limit);
  });
  return best;
}
