import { ImageOff } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { PixelSize, Result } from "../api/results";
import { type Box, type Point, writePoints } from "../geometry";
import { drawScene, type Scene } from "../overlay/scene";
import { usePane } from "../snapshot/panes";
import { Callout } from "../ui/Callout";
import { Placeholder } from "../ui/Placeholder";
import type { Camera } from "./camera";
import { createViewer, onTaps, takeOverDragging, type Viewer, visibleBox } from "./deepZoom";
import { openSlide, retryFailedPictures } from "./loading";
import { paintRuler, rulerEnds, rulerText, stretchRuler } from "./ruler";
import "./stage.css";

interface Props {
  slideId: string;
  label: string;
  camera: Camera;
  scene: Scene | null;
  /** What the scene comes from, for a download of the view. */
  result?: Result;
  /** For the ruler, where there is no result to give it. */
  pixelSize?: PixelSize | null;
  /** The one large stage has the navigator and takes the keyboard. */
  isMain?: boolean;
  /** Gets the point under the mouse, also when the slide moves under it. */
  onPoint?: (point: Point | null) => void;
  /** Gets the point of a click or a tap, or the middle of the view on Enter. */
  onTap?: (point: Point) => void;
  /** Draws over the scene. */
  paint?: (context: CanvasRenderingContext2D, view: Box) => void;
  /** With this, a drag does not pan. It gets each point of the drag, and then null. */
  onDrag?: (point: Point | null) => void;
  children?: ComponentChildren;
}

/** The slide in deep zoom, with a scene drawn over it. */
export function Stage(props: Props) {
  const { slideId, label, camera, scene, result, isMain = false, onPoint, onTap, paint } = props;
  const measure = (point: Point | null) => {
    if (point) stretchRuler(point);
    else camera.isMeasuring.value = false;
  };
  const onDrag = camera.isMeasuring.value ? measure : props.onDrag;
  const latestOnDrag = useRef(onDrag);
  latestOnDrag.current = onDrag;
  const ruler = rulerEnds();
  const measured = rulerText(ruler, props.pixelSize ?? result?.slide.pixel_size);
  const host = useRef<HTMLDivElement>(null);
  const mouse = useRef<Point | null>(null);
  const [overlay] = useState(() => Object.assign(document.createElement("canvas"), { className: "overlay" }));
  const [viewer, setViewer] = useState<Viewer>();
  const [isLoading, setLoading] = useState(true);
  const [failure, setFailure] = useState<string>();
  const [blurReason, setBlurReason] = useState<string>();

  useLayoutEffect(() => {
    const created = createViewer(host.current as HTMLElement, isMain);
    created.canvas.role = "application";
    created.canvas.ariaLabel = `${label}. Arrow keys pan, plus and minus zoom.`;
    created.canvas.append(overlay);
    if (isMain && document.activeElement === document.body) created.canvas.focus({ focusVisible: false });
    created.addHandler("open", () => {
      camera.join(created);
      created.world.getItemAt(0).addHandler("fully-loaded-change", (event) => setLoading(!event.fullyLoaded));
      setViewer(created);
    });
    retryFailedPictures(created, setBlurReason);
    if (isMain) retryFailedPictures(created.navigator);
    openSlide(created, `slides/${slideId}/image.dzi`, setFailure);
    return () => created.destroy();
  }, []);

  useLayoutEffect(() => {
    const context = overlay.getContext("2d");
    if (!viewer || !context) return;
    const draw = () => {
      const { x: width, y: height } = viewer.viewport
        .getContainerSize()
        .times(devicePixelRatio)
        .apply(Math.round);
      if (overlay.width !== width || overlay.height !== height) Object.assign(overlay, { width, height });
      context.clearRect(0, 0, width, height);
      if (scene) drawScene(context, scene, visibleBox(viewer));
      paint?.(context, visibleBox(viewer));
      paintRuler(context, visibleBox(viewer), ruler, measured);
    };
    draw();
    viewer.addHandler("viewport-change", draw);
    return () => viewer.removeHandler("viewport-change", draw);
  }, [viewer, scene, paint, writePoints(ruler), measured]);

  const reportPoint = () => {
    if (!viewer || !mouse.current) return onPoint?.(null);
    const { x, y, width } = visibleBox(viewer);
    const imagePxPerPx = width / viewer.container.clientWidth;
    onPoint?.({ x: x + mouse.current.x * imagePxPerPx, y: y + mouse.current.y * imagePxPerPx });
  };
  const trackMouse = (event: PointerEvent) => {
    const isHovering = event.type === "pointermove" && event.target === overlay;
    mouse.current = isHovering ? { x: event.offsetX, y: event.offsetY } : null;
    reportPoint();
  };
  useLayoutEffect(() => {
    const follow = () => mouse.current && reportPoint();
    viewer?.addHandler("viewport-change", follow);
    return () => viewer?.removeHandler("viewport-change", follow);
  }, [viewer, onPoint]);

  useLayoutEffect(() => viewer && onTap && onTaps(viewer, onTap), [viewer, onTap]);
  useLayoutEffect(
    () => viewer && onDrag && takeOverDragging(viewer, (point) => latestOnDrag.current?.(point)),
    [viewer, !!onDrag],
  );
  useLayoutEffect(() => (blurReason ? camera.countAsBlurred() : undefined), [blurReason]);

  usePane(() =>
    viewer && !isLoading && !blurReason
      ? {
          title: label,
          canvases: [viewer.drawer.canvas as HTMLCanvasElement, overlay],
          result,
          layer: scene?.heatmap?.layer,
          scale: camera.scale.value,
        }
      : null,
  );

  return (
    <div
      class={onDrag ? "stage drawing" : "stage"}
      aria-busy={isLoading && !failure}
      onPointerMove={trackMouse}
      onPointerLeave={trackMouse}
    >
      <div ref={host} class="deep-zoom" />
      {failure ? (
        <Placeholder icon={ImageOff} title="This slide cannot be shown">
          <p>{failure}</p>
        </Placeholder>
      ) : (
        props.children
      )}
      <p class="unseen" aria-live="polite">
        {measured && !camera.isMeasuring.value && `Ruler: ${measured}`}
      </p>
      {blurReason && (
        <Callout tone="warning">{`Blurred: the sharp pictures of this view did not load. ${blurReason}`}</Callout>
      )}
    </div>
  );
}
