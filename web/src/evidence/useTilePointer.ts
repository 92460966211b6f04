import { useMemo, useState } from "preact/hooks";
import { param, setParams } from "../address";
import {
  type Box,
  boxOf,
  centreOf,
  corners,
  diagonal,
  grow,
  type Point,
  parsePoints,
  writePoints,
} from "../geometry";
import type { Marks } from "../overlay/scene";
import { tileAt, tileBox } from "../overlay/tiles";
import type { Analysis } from "../slide/analysis";
import type { Camera } from "../stage/camera";
import { useKeys } from "../ui/useKeys";
import { type Finding, outlineOfRegion } from "./findings";

// How much of its surroundings a finding is shown with.
const CONTEXT_TILES = 2;

export interface TilePointer {
  chosenRegion?: Box;
  /** The tile whose numbers are shown: the one under the pointer, or else the chosen one. */
  tile?: number;
  marks: Marks;
  isChosen: (finding: Finding) => boolean;
  point: (at: Point | null) => void;
  /** Choose the tile at a point, and leave the view where it is. */
  tap: (at: Point) => void;
  /** Choose a tile or a region, and go to it. */
  choose: (finding: Finding | undefined) => void;
}

/**
 * What the user points at on the slide, or has chosen. The address holds the chosen tile as a point, `at`,
 * so that it is the same tissue in every view and every analysis, and the chosen region as two corners, `region`.
 */
export function useTilePointer(analysis: Analysis | undefined, camera: Camera): TilePointer {
  const { tiles, regions } = analysis ?? {};
  const linked = param("region");
  const region = useMemo(() => {
    const points = parsePoints(linked);
    const box = boxOf(points);
    return points.length === 2
      ? { box, outline: outlineOfRegion(regions, box) ?? [corners(box)] }
      : undefined;
  }, [linked, regions]);
  const [pointed, setPointed] = useState<number>();
  const at = param("at");
  const chosenTile = useMemo(() => tileAt(tiles, parsePoints(at)[0]), [tiles, at]);
  const marks = useMemo(() => {
    const [bare, hovered] = [chosenTile, pointed].map((tile) =>
      tiles && tile !== undefined ? tileBox(tiles, tile) : undefined,
    );
    const boxes = [bare, hovered].filter((box) => box !== undefined);
    return { bare, outlines: [...(region?.outline ?? []), ...boxes.map(corners)] };
  }, [tiles, region, chosenTile, pointed]);

  const select = (point?: Point, box?: Box) => {
    setParams({ at: point ? writePoints([point]) : null, region: box ? writePoints(diagonal(box)) : null });
    setPointed(undefined);
  };
  useKeys({ escape: () => select() });

  return {
    chosenRegion: region?.box,
    tile: pointed ?? chosenTile,
    marks,
    isChosen: ({ tile, box }) =>
      tile === undefined ? writePoints(diagonal(box)) === linked : tile === chosenTile,
    point: (point) => setPointed(tileAt(tiles, point)),
    tap: (point) => select(tileAt(tiles, point) === undefined ? undefined : point),
    choose: (finding) => {
      if (finding?.tile === undefined) select(undefined, finding?.box);
      else select(centreOf(finding.box));
      if (finding && tiles) camera.show(withSurroundings(finding.box, tiles.width));
    },
  };
}

export function withSurroundings(box: Box, tileWidth: number): Box {
  return grow(box, Math.max(CONTEXT_TILES * tileWidth, box.width / 10, box.height / 10));
}
