import { useMemo } from "preact/hooks";
import { type Layer, likeliest } from "../api/results";
import { Figures } from "../evidence/Figures";
import { findTiles } from "../evidence/findings";
import { Thumbnails } from "../evidence/Thumbnails";
import type { TilePointer } from "../evidence/useTilePointer";
import { useScene } from "../layers/display";
import { describeValue } from "../layers/values";
import type { Analysis } from "../slide/analysis";
import type { Camera } from "../stage/camera";
import { Stage } from "../stage/Stage";

const TOP_TILES = 3;

interface Props {
  analysis: Analysis;
  layer: Layer;
  camera: Camera;
  pointer: TilePointer;
}

export function BranchPane({ analysis, layer, camera, pointer }: Props) {
  const { slideId, result, tiles } = analysis;
  const scene = useScene(tiles, layer, pointer.outlines);
  const findings = useMemo(() => (tiles ? findTiles(tiles, layer, TOP_TILES) : []), [tiles, layer]);
  const branch = result.branches.find(({ number }) => number === layer.branch);
  const outcome = branch ?? result;
  const hasClass = !result.no_call && Object.keys(outcome.probabilities).length > 0;
  const title = branch ? `Branch ${branch.number}` : "Together";
  const value = pointer.tile === undefined ? undefined : tiles?.values[layer.name]?.[pointer.tile];

  return (
    <section class="branch" aria-label={title}>
      <div class="branch-title">
        <h2>{title}</h2>
        <Figures outcome={outcome} strong={hasClass ? likeliest(outcome.probabilities)[0] : null} />
      </div>
      <Stage slideId={slideId} label={layer.title} camera={camera} scene={scene} onPoint={pointer.point}>
        {!tiles && <p class="readout floating">The map has not loaded yet</p>}
        {value !== undefined && <p class="readout floating">{describeValue(layer, value)}</p>}
      </Stage>
      <Thumbnails
        slideId={slideId}
        label={`Top tiles of ${title}`}
        findings={findings}
        chosen={pointer.chosen}
        onChoose={pointer.choose}
      />
    </section>
  );
}
