import { useMemo, useState } from "preact/hooks";
import type { TileData } from "../api/results";
import { corners, grow, type Point } from "../geometry";
import { tileAt, tileBox } from "../overlay/tiles";
import type { Camera } from "../stage/camera";
import { useKeys } from "../ui/useKeys";
import type { Finding } from "./findings";

// How much of its surroundings a finding is shown with.
const CONTEXT_TILES = 2;

export interface TilePointer {
  chosen?: Finding;
  /** The tile whose numbers are shown: the one under the pointer, or else the chosen one. */
  tile?: number;
  outlines: Point[][];
  point: (at: Point | null) => void;
  choose: (finding: Finding | undefined) => void;
}

/** What the user points at on the slide, or has chosen from a gallery. */
export function useTilePointer(tiles: TileData | undefined, camera: Camera): TilePointer {
  const [chosen, setChosen] = useState<Finding>();
  const [pointed, setPointed] = useState<number | null>(null);
  const outlines = useMemo(
    () => [
      ...(chosen?.outline ?? []),
      ...(tiles && pointed !== null ? [corners(tileBox(tiles, pointed))] : []),
    ],
    [chosen, pointed],
  );
  useKeys({ escape: () => setChosen(undefined) });

  return {
    chosen,
    tile: pointed ?? chosen?.tile,
    outlines,
    point: (at) => setPointed(tiles && at ? tileAt(tiles, at) : null),
    choose: (finding) => {
      setChosen(finding);
      setPointed(null);
      if (!finding || !tiles) return;
      const { box } = finding;
      camera.show(grow(box, Math.max(CONTEXT_TILES * tiles.width, box.width / 10, box.height / 10)));
    },
  };
}
