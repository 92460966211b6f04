import type { Job } from "../api/catalog";
import { Areas, NotAssessed } from "../evidence/Areas";
import { Gallery } from "../evidence/Gallery";
import { Sidebar } from "../evidence/Sidebar";
import { useTilePointer } from "../evidence/useTilePointer";
import { DisplayBar } from "../layers/DisplayBar";
import { isBare, useScene } from "../layers/display";
import { LayerBar } from "../layers/LayerBar";
import { TileReadout } from "../layers/TileReadout";
import { useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { Stage } from "../stage/Stage";
import { ZoomControls } from "../stage/ZoomControls";
import { type Analysis, currentLayer } from "./analysis";

/** The slide under one layer, with the evidence beside it. */
export function ResultView({ job, analysis }: { job: Job; analysis: Analysis }) {
  const { slideId, result, layers, tiles } = analysis;
  const layer = currentLayer(analysis);
  const camera = useCamera();
  const pointer = useTilePointer(tiles, camera);
  const scene = useScene(tiles, layer, pointer.outlines);
  const hasScores = layers[0].scale !== "categories";
  const mpp = result.slide.pixel_size?.x_um;

  return (
    <>
      <div class="workspace">
        <LayerBar layers={layers} current={layer} />
        <Stage
          slideId={slideId}
          label="The slide"
          camera={camera}
          scene={scene}
          isMain
          onPoint={pointer.point}
        >
          {pointer.tile !== undefined && !isBare.value && (
            <TileReadout analysis={analysis} index={pointer.tile} current={layer} />
          )}
          {/* Tissue with no map on it must not pass for tissue with nothing found. */}
          {!tiles && <p class="readout floating">The map has not loaded yet</p>}
          <ScaleBar camera={camera} mpp={mpp} />
          <ZoomControls camera={camera} mpp={mpp} />
        </Stage>
        <DisplayBar layer={layer} note={layer.description} />
      </div>
      <Sidebar job={job}>
        <NotAssessed analysis={analysis} />
        <Areas analysis={analysis} />
        {hasScores && <Gallery analysis={analysis} current={layer} pointer={pointer} />}
      </Sidebar>
    </>
  );
}
