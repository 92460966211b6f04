import { useMemo, useState } from "preact/hooks";
import type { Layer, Regions } from "../api/results";
import { useResource } from "../api/useResource";
import type { Analysis } from "../slide/analysis";
import { Callout } from "../ui/Callout";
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
  const { jobId, slideId, layers, tiles } = analysis;
  const layer = current.scale === "categories" ? layers[0] : current;
  const [wanted, setWanted] = useState("tiles");
  const hasRegions = layer.class_name !== null;
  const kind = hasRegions ? wanted : "tiles";
  const regions = useResource<Regions>(kind === "regions" ? `jobs/${jobId}/regions.geojson` : null);
  const found = useMemo(
    () =>
      kind === "regions"
        ? regions.data && findRegions(regions.data, layer)
        : tiles && findTiles(tiles, layer),
    [kind, regions.data, tiles, layer],
  );

  return (
    <section>
      <div class="section-title">
        <h2>Strongest</h2>
        <Choice label="Gallery" options={KINDS} value={kind} disabled={!hasRegions} onChange={setWanted} />
      </div>
      <SteppedThumbnails
        note={layer.title}
        slideId={slideId}
        label={`Strongest ${kind}`}
        findings={found ?? []}
        pointer={pointer}
      />
      {regions.error && <Callout tone="error">{regions.error.message}</Callout>}
      {!found && <Loading what={kind} />}
      {found?.length === 0 && (
        <p class="muted">
          {kind === "tiles" ? "No tile was assessed." : `No tile is labelled ${layer.class_name}.`}
        </p>
      )}
    </section>
  );
}
