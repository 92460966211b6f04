/** What a gallery shows: a layer's strongest tiles, or a class's strongest regions. */

import type { Layer } from "../api/results";
import { area, count } from "../format";
import { type Box, corners, type Point } from "../geometry";
import { describeValue } from "../layers/values";
import { strongestRegions } from "../overlay/regions";
import { strongestTiles, tileBox } from "../overlay/tiles";
import type { Analysis } from "../slide/analysis";

export interface Finding {
  box: Box;
  outline: Point[][];
  /** The tile itself, or the region's strongest. */
  tile: number;
  caption: string;
}

export function findTiles({ tiles }: Analysis, layer: Layer, limit: number): Finding[] {
  if (!tiles) return [];
  return strongestTiles(tiles.values[layer.name] ?? [], limit).map(({ index, value }) => {
    const box = tileBox(tiles, index);
    return { box, outline: [corners(box)], tile: index, caption: describeValue(layer, value) };
  });
}

export function findRegions({ result, layers, tiles }: Analysis, layer: Layer, limit: number): Finding[] {
  const labels = layers.find(({ kind }) => kind === "label");
  if (!tiles || !labels) return [];
  const label = labels.stops.findIndex((stop) => stop.label === layer.class_name);
  const { x_um, y_um } = result.slide.pixel_size;
  const tileMm2 = (tiles.width * x_um * tiles.height * y_um) / 1e6;
  return strongestRegions(tiles, label, tiles.values[layer.name] ?? [], limit).map((region) => ({
    box: region.box,
    outline: region.edges,
    tile: region.strongestTile,
    // Evidence is not a probability, so it measures no area.
    caption: result.areas ? area(region.tileCount * tileMm2) : count(region.tileCount, "tile"),
  }));
}
