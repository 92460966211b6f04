import { useMemo } from "preact/hooks";
import { param, setParams } from "../address";
import type { Layer } from "../api/results";
import type { Analysis } from "../slide/analysis";
import { Choice } from "../ui/Choice";
import { Loading } from "../ui/Placeholder";
import { findRegions, findTiles } from "./findings";
import { SteppedThumbnails } from "./Thumbnails";
import type { TilePointer } from "./useTilePointer";

const KINDS = [
  { value: "tiles", text: "Tiles" },
  { value: "regions", text: "Regions" },
];

interface Props {
  analysis: Analysis;
  current: Layer;
  pointer: TilePointer;
}

export function Gallery({ analysis, current, pointer }: Props) {
  const { slideId, layers, tiles, regions } = analysis;
  const layer = current.scale === "categories" ? layers[0] : current;
  // Where a result lists lesions, they stand in place of regions.
  const hasRegions = layer.class_name !== null && !analysis.result.lesions;
  const kind = hasRegions && param("gallery") === "regions" ? "regions" : "tiles";
  const found = useMemo(
    () => (kind === "regions" ? regions && findRegions(regions, layer) : tiles && findTiles(tiles, layer)),
    [kind, regions, tiles, layer],
  );

  return (
    <section>
      <div class="section-title">
        <h2>Strongest</h2>
        {hasRegions && (
          <Choice
            label="Gallery"
            options={KINDS}
            value={kind}
            onChange={(gallery) => setParams({ gallery: gallery === "tiles" ? null : gallery })}
          />
        )}
      </div>
      <SteppedThumbnails
        note={layer.title}
        slideId={slideId}
        label={`Strongest ${kind}`}
        findings={found ?? []}
        pointer={pointer}
      />
      {!found && <Loading what={kind} />}
      {found?.length === 0 && (
        <p class="muted">
          {kind === "tiles" ? "No tile was assessed." : `No tile is labelled ${layer.class_name}.`}
        </p>
      )}
    </section>
  );
}
