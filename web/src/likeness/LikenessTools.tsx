import { Lasso as LassoIcon, ScanSearch } from "lucide-preact";
import type { TilePointer } from "../evidence/useTilePointer";
import { centreOf, diagonal } from "../geometry";
import type { Lasso } from "../stage/useStroke";
import { announce } from "../ui/Toast";
import { useKeys } from "../ui/useKeys";
import { showLikeness } from "./useLikeness";

/** The two ways to ask for similar tiles: by the chosen tile or region, and by a region that is drawn. */
export function LikenessTools({ pointer, lasso }: { pointer: TilePointer; lasso: Lasso }) {
  const search = () => {
    if (pointer.marks.bare) showLikeness([centreOf(pointer.marks.bare)]);
    else if (pointer.chosenRegion) showLikeness(diagonal(pointer.chosenRegion));
    else announce("First choose a tile, on the slide or in the gallery.");
  };
  useKeys({ s: search });

  return (
    <div class="stage-tools floating">
      <button type="button" class="quiet" title="Find tiles like the chosen one (S)" onClick={search}>
        <ScanSearch /> Tiles like this
      </button>
      <button
        type="button"
        class="icon"
        aria-label="Find tiles like a region"
        title="Drag around a region to find tiles like it (D)"
        aria-pressed={!!lasso.drag}
        onClick={lasso.toggle}
      >
        <LassoIcon />
      </button>
    </div>
  );
}
