import { useMemo } from "preact/hooks";
import { param } from "../address";
import type { Job } from "../api/catalog";
import { Areas, NotAssessed } from "../evidence/Areas";
import { Gallery } from "../evidence/Gallery";
import { Lesions } from "../evidence/Lesions";
import { Sidebar } from "../evidence/Sidebar";
import { useTilePointer } from "../evidence/useTilePointer";
import { DisplayBar } from "../layers/DisplayBar";
import { isBare, useScene } from "../layers/display";
import { LayerBar } from "../layers/LayerBar";
import { TileReadout } from "../layers/TileReadout";
import { LikenessTools } from "../likeness/LikenessTools";
import { SimilarTiles } from "../likeness/SimilarTiles";
import { LIKENESS, showLikeness, useLikeness } from "../likeness/useLikeness";
import { useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { Stage } from "../stage/Stage";
import { useLasso } from "../stage/useStroke";
import { ZoomControls } from "../stage/ZoomControls";
import { type Analysis, currentLayer, useExtraLayer } from "./analysis";

/** The slide under one layer, with the evidence beside it. */
export function ResultView({ job, analysis: own }: { job: Job; analysis: Analysis }) {
  const { example, layer: likenessLayer, likeness, isLoading } = useLikeness(own);
  const analysis = useExtraLayer(own, likenessLayer, likeness.data?.values);
  const { slideId, result, layers } = analysis;
  const layer = currentLayer(analysis);
  const shownExample = param("layer") === LIKENESS ? example : undefined;

  const camera = useCamera();
  const pointer = useTilePointer(analysis, camera);
  const lasso = useLasso(showLikeness);
  const marks = useMemo(
    () => ({
      ...pointer.marks,
      outlines: [...pointer.marks.outlines, lasso.points, ...(shownExample?.outline ?? [])],
    }),
    [pointer.marks, lasso.points, shownExample],
  );
  // While the likeness loads, another layer must not pass for it.
  const isWaiting = param("layer") === LIKENESS && isLoading;
  const scene = useScene(analysis, isWaiting ? undefined : layer, marks);
  const hasScores = own.layers[0].scale !== "categories";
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
          result={result}
          isMain
          onPoint={pointer.point}
          onTap={pointer.tap}
          onDrag={lasso.drag}
        >
          {!isBare.value && <TileReadout analysis={analysis} index={pointer.tile} current={layer} />}
          <ScaleBar camera={camera} mpp={mpp} />
          <LikenessTools pointer={pointer} lasso={lasso} />
          <ZoomControls camera={camera} mpp={mpp} />
        </Stage>
        <DisplayBar layer={layer} note={layer.description} />
      </div>
      <Sidebar job={job}>
        {shownExample && (
          <SimilarTiles analysis={analysis} example={shownExample} likeness={likeness} pointer={pointer} />
        )}
        {!shownExample && <Lesions analysis={analysis} pointer={pointer} />}
        <NotAssessed analysis={analysis} />
        <Areas analysis={analysis} />
        {hasScores && !shownExample && <Gallery analysis={analysis} current={layer} pointer={pointer} />}
      </Sidebar>
    </>
  );
}
