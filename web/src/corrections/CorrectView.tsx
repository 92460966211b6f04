import { Lasso } from "lucide-preact";
import { useCallback, useMemo, useState } from "preact/hooks";
import { IGNORE, newRegion } from "../api/annotations";
import type { PixelSize } from "../api/results";
import { useResource } from "../api/useResource";
import { useTilePointer } from "../evidence/useTilePointer";
import { type Box, boxOf } from "../geometry";
import { DisplayBar } from "../layers/DisplayBar";
import { isBare, useScene } from "../layers/display";
import { LayerBar } from "../layers/LayerBar";
import { NoMapYet } from "../layers/TileReadout";
import { mayWrite } from "../session/session";
import { type Analysis, classesOf, currentLayer } from "../slide/analysis";
import { useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { Stage } from "../stage/Stage";
import { useStroke } from "../stage/useStroke";
import { ZoomControls } from "../stage/ZoomControls";
import { Choice } from "../ui/Choice";
import { useKeys } from "../ui/useKeys";
import { AnnotationList } from "./AnnotationList";
import { EditorBar } from "./EditorBar";
import { Editor } from "./editor";
import { colorOf, paintShapes, shapeOf } from "./painting";
import { labelText } from "./questions";
import { SlideQuestions } from "./SlideQuestions";
import { featuresOf, useWatchedSlide } from "./saving";

// Training reads these as a lesion of the slide's own class, and as the negative class.
const USUAL_CLASSES = ["Tumor", "Normal"];
// A stroke that is narrower than this on the screen is a slip of the hand.
const LEAST_STROKE_PX = 6;

interface Props {
  slideId: string;
  name?: string;
  analysis?: Analysis;
}

/** The slide with its annotations, and the tools that change them. */
export function CorrectView({ slideId, name = "slide", analysis }: Props) {
  const editor = useMemo(() => new Editor(), []);
  const problem = useWatchedSlide(slideId);
  const features = featuresOf(slideId);

  const layers = analysis?.layers ?? [];
  const layer = analysis && currentLayer(analysis);
  const camera = useCamera();
  const pointer = useTilePointer(analysis, camera);
  const scene = useScene(analysis, layer, pointer.marks);
  const info = useResource<{ pixel_size: PixelSize | null }>(analysis ? null : `slides/${slideId}/info`);
  const pixelSize = (analysis?.result.slide ?? info.data)?.pixel_size;
  const mpp = pixelSize?.x_um;

  const modelClasses = classesOf(analysis);
  const classes = [...(modelClasses.length > 0 ? modelClasses : USUAL_CLASSES), IGNORE];
  const [wanted, setWanted] = useState<string>();
  const label = wanted ?? classes.find((name) => name !== analysis?.result.negative_class) ?? IGNORE;
  const [isDrawing, setDrawing] = useState(false);
  const mayDraw = mayWrite.value && !!features;
  const { points: stroke, drag } = useStroke(isDrawing, (ring) => {
    const { width, height } = boxOf(ring);
    if (Math.min(width, height) * (camera.scale.value ?? 1) < LEAST_STROKE_PX) return;
    editor.apply({ slideId, add: [newRegion(ring, label)], remove: [] });
  });
  useKeys({ d: () => setDrawing(mayDraw && !isDrawing), escape: () => setDrawing(false) });

  const shapes = useMemo(() => features?.map((feature) => shapeOf(feature, layers)) ?? [], [features]);
  const paint = useCallback(
    (context: CanvasRenderingContext2D, view: Box) =>
      paintShapes(context, view, [...shapes, { color: colorOf(label, layers), paths: [stroke] }]),
    [shapes, stroke],
  );

  return (
    <>
      <div class="workspace">
        {layer && <LayerBar layers={layers} current={layer} />}
        <Stage
          slideId={slideId}
          label="The slide"
          camera={camera}
          scene={scene}
          result={analysis?.result}
          pixelSize={pixelSize}
          isMain
          paint={isBare.value ? undefined : paint}
          onDrag={isDrawing ? drag : undefined}
        >
          {analysis && !analysis.tiles && <NoMapYet />}
          <ScaleBar camera={camera} mpp={mpp} />
          <ZoomControls camera={camera} mpp={mpp} />
        </Stage>
        {layer && <DisplayBar layer={layer} note={layer.description} />}
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <aside class="sidebar" aria-label="Corrections" tabIndex={0}>
        <EditorBar editor={editor} title="Corrections" problem={problem} />
        {mayDraw && (
          <section>
            <Choice
              label="Class to draw"
              options={classes.map((value) => ({ value, text: labelText(value) }))}
              value={label}
              onChange={setWanted}
            />
            <button type="button" aria-pressed={isDrawing} onClick={() => setDrawing(!isDrawing)}>
              <Lasso /> Draw a region <kbd>D</kbd>
            </button>
            {isDrawing && <p class="muted">Drag around the region. The arrow keys pan meanwhile.</p>}
          </section>
        )}
        {analysis && features && <SlideQuestions editor={editor} analysis={analysis} pointer={pointer} />}
        {features && (
          <AnnotationList editor={editor} slideId={slideId} name={name} layers={layers} camera={camera} />
        )}
      </aside>
    </>
  );
}
