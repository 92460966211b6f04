import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type FeatureMap, type Layer, regionUrl, type TileData } from "../api/results";
import { THUMBNAIL_PX } from "../evidence/Thumbnails";
import { boxOf, type Point, writePoints } from "../geometry";
import { threshold } from "../layers/display";
import { tileBox } from "../overlay/tiles";
import type { Analysis } from "../slide/analysis";
import { usePane } from "../snapshot/panes";
import { useStroke } from "../stage/useStroke";
import { Picture } from "../ui/Picture";
import { lightNothing, lightPoints } from "./lit";
import { Plot } from "./plot";

const TITLE = "Tiles by their features";
// A stroke that stays within this is a click or a tap.
const TAP_PX = 6;
// Or a sweep of the mouse would ask for hundreds of pictures.
const PREVIEW_DELAY_MS = 80;

interface Props {
  analysis: Analysis;
  tiles: TileData;
  map: FeatureMap;
  layer: Layer;
  selected?: number[];
  /** The tile that gets a ring and a picture. */
  marked?: number;
  onPoint: (tile: number | undefined) => void;
  onTap: (tile: number) => void;
}

/** One point for each assessed tile. A drag lassoes points, and a click goes to a point's tile. */
export function TilePlot({ analysis, tiles, map, layer, selected, marked, onPoint, onTap }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [[width, height], setSize] = useState<[number, number]>([0, 0]);
  useLayoutEffect(() => {
    const element = canvas.current as HTMLCanvasElement;
    const observer = new ResizeObserver(() => setSize([element.clientWidth, element.clientHeight]));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const plot = useMemo(() => new Plot(map, width, height), [map, width, height]);
  const least = threshold(layer);
  useLayoutEffect(() => {
    if (canvas.current && width > 0) plot.draw(canvas.current, tiles, layer, least, selected);
  }, [plot, tiles, layer, least, selected]);
  usePane(
    () => canvas.current && { title: TITLE, canvases: [canvas.current], result: analysis.result, layer },
  );

  const { points, drag } = useStroke(
    true,
    (ring) => isTap(ring) || lightPoints(ring.map((point) => plot.onMap(point))),
  );
  const at = ({ offsetX, offsetY }: PointerEvent): Point => ({ x: offsetX, y: offsetY });
  const isDragging = ({ pointerId }: PointerEvent) => canvas.current?.hasPointerCapture(pointerId);
  const release = (event: PointerEvent) => {
    const tile = plot.tileNear(at(event));
    if (isDragging(event) && isTap(points)) tile === undefined ? lightNothing() : onTap(tile);
    drag(null);
  };

  const [previewed, setPreviewed] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => setPreviewed(marked), PREVIEW_DELAY_MS);
    return () => clearTimeout(timer);
  }, [marked]);
  const ring = marked === undefined ? undefined : plot.points.get(marked);

  return (
    <div class="tile-plot">
      <canvas
        ref={canvas}
        role="img"
        aria-label={TITLE}
        onPointerDown={(event) => {
          event.currentTarget.setPointerCapture(event.pointerId);
          drag(at(event));
        }}
        onPointerMove={(event) => (isDragging(event) ? drag(at(event)) : onPoint(plot.tileNear(at(event))))}
        onPointerUp={release}
        onPointerCancel={() => drag(null)}
        onPointerLeave={() => onPoint(undefined)}
      />
      <svg aria-hidden="true">
        <polygon points={writePoints(points)} />
        {ring && <circle cx={ring.x} cy={ring.y} r={7} />}
      </svg>
      <p>Similar tiles lie together. Gaps and directions mean nothing.</p>
      {ring && previewed !== undefined && previewed === marked && (
        <Picture src={regionUrl(analysis.slideId, tileBox(tiles, previewed), THUMBNAIL_PX)} />
      )}
    </div>
  );
}

function isTap(stroke: Point[]): boolean {
  const { width, height } = boxOf(stroke);
  return Math.max(width, height) < TAP_PX;
}
