import { useMemo } from "preact/hooks";
import type { Layer, TileData } from "../api/results";
import { FigureTable } from "../evidence/FigureTable";
import { GALLERY_SIZE, tileFinding } from "../evidence/findings";
import { SteppedThumbnails } from "../evidence/Thumbnails";
import type { TilePointer } from "../evidence/useTilePointer";
import { count } from "../format";
import { assessedTiles } from "../overlay/tiles";
import type { Analysis } from "../slide/analysis";
import { lightCategory, lightNothing } from "./lit";

interface Props {
  analysis: Analysis;
  tiles: TileData;
  layer: Layer;
  selected?: number[];
  pointer: TilePointer;
}

/** What the selected tiles look like, and how they divide among the classes and the branches. */
export function Selection({ analysis: { slideId, layers }, tiles, layer, selected, pointer }: Props) {
  const assessed = useMemo(() => assessedTiles(tiles), [tiles]);
  const sample = useMemo(
    () => evenSample(selected ?? []).map((tile) => tileFinding(tiles, layer, tile)),
    [tiles, layer, selected],
  );
  const tables = useMemo(
    () =>
      layers
        .filter(({ kind }) => kind === "label" || kind === "leading_branch")
        .map(({ name, title, stops }) => {
          const rows = stops.map(({ value, label }) => {
            const isMember = (tile: number) => tiles.values[name]?.[tile] === value;
            const members = assessed.filter(isMember);
            const button = (
              <button
                type="button"
                disabled={members.length === 0}
                onClick={() => lightCategory(name, value)}
              >
                {label}
              </button>
            );
            return [button, selected ? count(selected.filter(isMember).length) : "–", count(members.length)];
          });
          return <FigureTable key={name} title={title} columns={["Selected", "All"]} rows={rows} />;
        }),
    [layers, tiles, selected],
  );

  return (
    <>
      <section aria-label="Selection">
        <div class="section-title">
          <h2 aria-live="polite">
            {selected ? `${count(selected.length, "tile")} selected` : "No tiles selected"}
          </h2>
          {selected && (
            <button type="button" class="quiet" onClick={lightNothing}>
              Clear <kbd>Esc</kbd>
            </button>
          )}
        </div>
        {selected ? (
          <SteppedThumbnails
            note={sample.length < selected.length ? "An even sample" : "All of them"}
            slideId={slideId}
            label="Selected tiles"
            findings={sample}
            pointer={pointer}
          />
        ) : (
          <p class="muted">
            Drag around points to light their tissue, or lasso tissue to light its points. The map has a point
            for each of the {count(assessed.length, "tile")} that were assessed.
          </p>
        )}
      </section>
      {tables}
    </>
  );
}

function evenSample(tiles: number[]): number[] {
  const size = Math.min(tiles.length, GALLERY_SIZE);
  return Array.from(
    { length: size },
    (_, place) => tiles[Math.floor(((place + 0.5) * tiles.length) / size)] ?? 0,
  );
}
