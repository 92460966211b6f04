import { useMemo, useState } from "preact/hooks";
import type { Layer, Regions } from "../api/results";
import { useResource } from "../api/useResource";
import type { Analysis } from "../slide/analysis";
import { Callout } from "../ui/Callout";
import { Choice } from "../ui/Choice";
import { Loading } from "../ui/Placeholder";
import { useKeys } from "../ui/useKeys";
import { findRegions, findTiles } from "./findings";
import { Thumbnails } from "./Thumbnails";
import type { TilePointer } from "./useTilePointer";

const SHOWN = 12;
const KINDS = [
  { value: "tiles", text: "Tiles" },
  { value: "regions", text: "Regions" },
];

interface Props {
  analysis: Analysis;
  current: Layer;
  pointer: TilePointer;
}

export function Gallery({ analysis, current, pointer: { chosen, choose } }: Props) {
  const { jobId, slideId, layers, tiles } = analysis;
  const layer = current.scale === "categories" ? layers[0] : current;
  const [wanted, setWanted] = useState("tiles");
  const hasRegions = layer.class_name !== null;
  const kind = hasRegions ? wanted : "tiles";
  const regions = useResource<Regions>(kind === "regions" ? `jobs/${jobId}/regions.geojson` : null);
  const found = useMemo(
    () =>
      kind === "regions"
        ? regions.data && findRegions(regions.data, layer, SHOWN)
        : tiles && findTiles(tiles, layer, SHOWN),
    [kind, regions.data, tiles, layer],
  );
  const findings = found ?? [];

  const place = chosen ? findings.indexOf(chosen) : -1;
  useKeys({
    n: () => choose(findings[(place + 1) % findings.length]),
    p: () => choose(findings.at(Math.max(place, 0) - 1)),
  });

  return (
    <section>
      <div class="section-title">
        <h2>Strongest</h2>
        <Choice label="Gallery" options={KINDS} value={kind} disabled={!hasRegions} onChange={setWanted} />
      </div>
      <p class="gallery-note muted">
        <span class="clipped">{layer.title}</span>
        <span>
          <kbd>N</kbd> <kbd>P</kbd> to step
        </span>
      </p>
      {regions.error && <Callout tone="error">{regions.error.message}</Callout>}
      {!found && <Loading what={kind} />}
      {found?.length === 0 && (
        <p class="muted">
          {kind === "tiles" ? "No tile was assessed." : `No tile is labelled ${layer.class_name}.`}
        </p>
      )}
      <Thumbnails
        slideId={slideId}
        label={`Strongest ${kind}`}
        findings={findings}
        chosen={chosen}
        onChoose={choose}
      />
      <p class="unseen" role="status">
        {place >= 0 && `Showing ${place + 1} of ${findings.length}: ${chosen?.caption}`}
      </p>
    </section>
  );
}
