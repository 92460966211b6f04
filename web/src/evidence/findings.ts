/** What a gallery shows: a result's lesions, a layer's strongest tiles, or a class's largest regions. */

import type { Layer, Lesion, Regions, Result, TileData } from "../api/results";
import { area, count, percent } from "../format";
import { type Box, boxOf, type Point, writeBox } from "../geometry";
import { describeValue } from "../layers/values";
import { assessedTiles, tileBox } from "../overlay/tiles";

export const GALLERY_SIZE = 12;
const LIKELY_FROM = 0.5;

export interface Finding {
  box: Box;
  caption: string;
  tile?: number;
}

export function tileFinding(tiles: TileData, layer: Layer, tile: number): Finding {
  const box = tileBox(tiles, tile);
  const caption = describeValue(layer, tiles.values[layer.name]?.[tile] ?? 0);
  return { box, caption, tile };
}

/** The twelve strongest tiles, in the order of the report. */
export function findTiles(tiles: TileData, layer: Layer): Finding[] {
  return tiles.strongest[layer.name]?.map((tile) => tileFinding(tiles, layer, tile)) ?? [];
}

/** The tiles whose score for a class is nearest to a half. */
export function findLeastSureTiles(tiles: TileData, layer: Layer): Finding[] {
  const sureness = tiles.values[layer.name]?.map((score) => Math.abs(score - 0.5)) ?? [];
  return assessedTiles(tiles)
    .sort((a, b) => (sureness[a] ?? 0) - (sureness[b] ?? 0))
    .slice(0, GALLERY_SIZE)
    .map((tile) => tileFinding(tiles, layer, tile));
}

/** In the result's order, so the likely ones come first. The others are only the most suspect places. */
export function findLesions({
  lesions,
  slide: { bounds },
}: Result): (Finding & { lesion: Lesion; isLikely: boolean })[] {
  return (lesions ?? []).map((lesion) => ({
    lesion,
    isLikely: lesion.probability >= LIKELY_FROM,
    box: { ...lesion.box, x: lesion.box.x - bounds.x, y: lesion.box.y - bounds.y },
    caption: percent(lesion.probability),
  }));
}

/** The service lists each class's regions largest first. */
export function findRegions({ features }: Regions, layer: Layer): Finding[] {
  return features
    .filter(({ properties }) => properties.classification.name === layer.class_name)
    .slice(0, GALLERY_SIZE)
    .map(({ geometry, properties: { measurements } }) => {
      const mm2 = measurements["Area mm²"];
      const caption = mm2 === undefined ? count(measurements.Tiles, "tile") : area(mm2);
      return { box: boxOf(ringsOf(geometry).flat()), caption };
    });
}

/** The outline of the result's region that has this box. */
export function outlineOfRegion(regions: Regions | undefined, box: Box): Point[][] | undefined {
  const outlines = regions?.features.map(({ geometry }) => ringsOf(geometry));
  return outlines?.find((rings) => writeBox(boxOf(rings.flat())) === writeBox(box));
}

function ringsOf(geometry: Regions["features"][number]["geometry"]): Point[][] {
  const rings = geometry.type === "Polygon" ? geometry.coordinates : geometry.coordinates.flat();
  return rings.map((ring) => ring.map(([x, y]) => ({ x, y })));
}
