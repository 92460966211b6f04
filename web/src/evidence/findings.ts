/** What a gallery shows: a layer's strongest tiles, or a class's largest regions. */

import type { Layer, Regions, TileData } from "../api/results";
import { area, count } from "../format";
import { type Box, boxAround, corners, type Point } from "../geometry";
import { describeValue } from "../layers/values";
import { strongestTiles, tileBox } from "../overlay/tiles";

export interface Finding {
  box: Box;
  outline: Point[][];
  caption: string;
  tile?: number;
}

export function findTiles(tiles: TileData, layer: Layer, limit: number): Finding[] {
  return strongestTiles(tiles.values[layer.name] ?? [], limit, tiles.flaws).map(({ index, value }) => {
    const box = tileBox(tiles, index);
    return { box, outline: [corners(box)], caption: describeValue(layer, value), tile: index };
  });
}

/** The service lists each class's regions largest first. */
export function findRegions({ features }: Regions, layer: Layer, limit: number): Finding[] {
  return features
    .filter(({ properties }) => properties.classification.name === layer.class_name)
    .slice(0, limit)
    .map(({ geometry, properties: { measurements } }) => {
      const rings = geometry.type === "Polygon" ? geometry.coordinates : geometry.coordinates.flat();
      const points = rings.flat();
      const mm2 = measurements["Area mm²"];
      return {
        box: boxAround(
          points.map(([x]) => x),
          points.map(([, y]) => y),
        ),
        outline: rings.map((ring) => ring.map(([x, y]) => ({ x, y }))),
        caption: mm2 === undefined ? count(measurements.Tiles, "tile") : area(mm2),
      };
    });
}
