import { ChartScatter, Lasso } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { param } from "../address";
import type { FeatureMap } from "../api/results";
import { useResource } from "../api/useResource";
import { tileFinding } from "../evidence/findings";
import { useTilePointer } from "../evidence/useTilePointer";
import { Verdict } from "../evidence/Verdict";
import { centreOf } from "../geometry";
import { DisplayBar } from "../layers/DisplayBar";
import { useScene } from "../layers/display";
import { LayerBar } from "../layers/LayerBar";
import { ValueReadout } from "../layers/TileReadout";
import { maskOf } from "../overlay/heatmap";
import { tileBox } from "../overlay/tiles";
import { type Analysis, currentLayer, useExtraLayer } from "../slide/analysis";
import { useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { Stage } from "../stage/Stage";
import { useLasso } from "../stage/useStroke";
import { ZoomControls } from "../stage/ZoomControls";
import { Loading, Placeholder } from "../ui/Placeholder";
import { useKeys } from "../ui/useKeys";
import { lightNothing, lightTissue, useLitTiles } from "./lit";
import { Selection } from "./Selection";
import { TilePlot } from "./TilePlot";
import "./featureMap.css";

/** The slide beside a map of its tiles by their features. Tiles that are lassoed in one light up in both. */
export function MapView({ analysis: own }: { analysis: Analysis }) {
  const { data: map, error } = useResource<FeatureMap>(`jobs/${own.jobId}/feature-map`);
  const analysis = useExtraLayer(own, map?.branch_layer, map?.branches);
  const { slideId, result, layers, tiles } = analysis;
  const layer = currentLayer(analysis, param("layer") ?? map?.branch_layer?.name);
  const mpp = result.slide.pixel_size?.x_um;

  const camera = useCamera();
  const pointer = useTilePointer(analysis, camera);
  const selected = useLitTiles(tiles, map);
  useKeys({ escape: lightNothing });
  const lasso = useLasso(lightTissue);
  const lit = useMemo(() => tiles && selected && maskOf(tiles, selected, layer), [tiles, selected]);
  const marks = useMemo(
    () => ({ ...pointer.marks, lit, outlines: [...pointer.marks.outlines, lasso.points] }),
    [pointer.marks, lit, lasso.points],
  );
  // While the map loads, another layer must not pass for its own.
  const isWaiting = !map && !error && layer.name !== param("layer");
  const scene = useScene(analysis, isWaiting ? undefined : layer, marks);

  return (
    <>
      <div class="workspace">
        <LayerBar layers={layers} current={layer} />
        <div class="side-by-side">
          <Stage
            slideId={slideId}
            label="The slide"
            camera={camera}
            scene={scene}
            result={result}
            onPoint={pointer.point}
            onTap={pointer.tap}
            onDrag={lasso.drag}
          >
            <ValueReadout tiles={tiles} index={pointer.tile} layer={layer} />
            <ScaleBar camera={camera} mpp={mpp} />
            <div class="stage-tools floating">
              <button type="button" class="quiet" aria-pressed={!!lasso.drag} onClick={lasso.toggle}>
                <Lasso /> Lasso tissue <kbd>D</kbd>
              </button>
            </div>
            <ZoomControls camera={camera} mpp={mpp} />
          </Stage>
          {map && tiles ? (
            <TilePlot
              analysis={analysis}
              tiles={tiles}
              map={map}
              layer={layer}
              selected={selected}
              marked={pointer.tile}
              onPoint={(tile) => pointer.point(tile === undefined ? null : centreOf(tileBox(tiles, tile)))}
              onTap={(tile) => pointer.choose(tileFinding(tiles, layer, tile))}
            />
          ) : error ? (
            <Placeholder icon={ChartScatter} title="This result has no map">
              <p>{error.message}</p>
            </Placeholder>
          ) : (
            <Loading what="the map" />
          )}
        </div>
        <DisplayBar layer={layer} note={layer.description} />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <aside class="sidebar" aria-label="Result" tabIndex={0}>
        <Verdict result={result} />
        {tiles && (
          <Selection analysis={analysis} tiles={tiles} layer={layer} selected={selected} pointer={pointer} />
        )}
      </aside>
    </>
  );
}
