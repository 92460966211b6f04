import { useMemo } from "preact/hooks";
import { type Layer, likeliest, type Outcome, type Result } from "../api/results";
import { Figures } from "../evidence/Figures";
import { findTiles } from "../evidence/findings";
import { Thumbnails } from "../evidence/Thumbnails";
import type { TilePointer } from "../evidence/useTilePointer";
import { useScene } from "../layers/display";
import { ValueReadout } from "../layers/TileReadout";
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
  const scene = useScene(analysis, layer, pointer.marks);
  const findings = useMemo(() => (tiles ? findTiles(tiles, layer).slice(0, TOP_TILES) : []), [tiles, layer]);
  const branch = result.branches.find(({ number }) => number === layer.branch);
  const outcome = branch ?? acmilAlone(result);
  const title = branch ? `Branch ${branch.number}` : "Together";

  return (
    <section class="branch" aria-label={title}>
      <div class="branch-title">
        <h2>
          {title} {!branch && <span class="caption">ACMIL alone</span>}
        </h2>
        <Figures outcome={outcome} strong={agrees(outcome, result) ? result.prediction : null} />
      </div>
      <Stage
        slideId={slideId}
        label={layer.title}
        camera={camera}
        scene={scene}
        result={result}
        onPoint={pointer.point}
        onTap={pointer.tap}
      >
        <ValueReadout tiles={tiles} index={pointer.tile} layer={layer} />
      </Stage>
      <Thumbnails slideId={slideId} label={`Top tiles of ${title}`} findings={findings} pointer={pointer} />
    </section>
  );
}

/** Only ACMIL has several branches. With no other head, its answer is the model's. */
function acmilAlone(result: Result): Outcome {
  const figures = result.heads.acmil;
  if (!figures) return result;
  const hasClasses = Object.keys(result.probabilities).length > 0;
  return hasClasses ? { probabilities: figures } : { ...figures, probabilities: {} };
}

/** A class is set in bold only if it is the call, so that no part of the model seems to overrule the whole. */
function agrees({ probabilities }: Outcome, { prediction }: Result): boolean {
  return Object.keys(probabilities).length > 0 && likeliest(probabilities)[0] === prediction;
}
