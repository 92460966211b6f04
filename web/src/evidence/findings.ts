/** What a gallery shows: a layer's strongest tiles, or a class's largest regions. */

import type { Layer, Regions, TileData } from "../api/results";
import { area, count } from "../format";
import { type Box, boxOf, corners, type Point } from "../geometry";
import { describeValue } from "../layers/values";
import { strongestTiles, tileBox } from "../overlay/tiles";

export interface Finding {
  box: Box;
  outline: Point[][];
  caption: string;
  tile?: number;
}

export function findTiles(tiles: TileData, layer: Layer, limit: number): Finding[] {
  return rankTiles(tiles, layer, limit, tiles.values[layer.name] ?? []);
}

/** The tiles whose score for a class is nearest to a half. */
export function findLeastSureTiles(tiles: TileData, layer: Layer, limit: number): Finding[] {
  const doubts = tiles.values[layer.name]?.map((score) => Math.min(score, 1 - score)) ?? [];
  return rankTiles(tiles, layer, limit, doubts);
}

function rankTiles(tiles: TileData, layer: Layer, limit: number, strengths: number[]): Finding[] {
  return strongestTiles(strengths, limit, tiles.flaws).map(({ index }) => {
    const box = tileBox(tiles, index);
    const caption = describeValue(layer, tiles.values[layer.name]?.[index] ?? 0);
    return { box, outline: [corners(box)], caption, tile: index };
  });
}

/** The service lists each class's regions largest first. */
export function findRegions({ features }: Regions, layer: Layer, limit: number): Finding[] {
  return features
    .filter(({ properties }) => properties.classification.name === layer.class_name)
    .slice(0, limit)
    .map(({ geometry, properties: { measurements } }) => {
      const rings = geometry.type === "Polygon" ? geometry.coordinates : geometry.coordinates.flat();
      const outline = rings.map((ring) => ring.map(([x, y]) => ({ x, y })));
      const mm2 = measurements["Area mm²"];
      return {
        box: boxOf(outline.flat()),
        outline,
        caption: mm2 === undefined ? count(measurements.Tiles, "tile") : area(mm2),
      };
    });
}
