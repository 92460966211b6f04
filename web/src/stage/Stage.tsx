import { ImageOff } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { request } from "../api/http";
import type { Box, Point } from "../geometry";
import { drawScene, type Scene } from "../overlay/scene";
import { Placeholder } from "../ui/Placeholder";
import type { Camera } from "./camera";
import { createViewer, takeOverDragging, type Viewer, visibleBox } from "./deepZoom";
import "./stage.css";

interface Props {
  slideId: string;
  label: string;
  camera: Camera;
  scene: Scene | null;
  /** The one large stage has the navigator and takes the keyboard. */
  isMain?: boolean;
  onPoint?: (point: Point | null) => void;
  /** Draws over the scene. */
  paint?: (context: CanvasRenderingContext2D, view: Box) => void;
  /** With this, a drag does not pan. It gets each point of the drag, and then null. */
  onDrag?: (point: Point | null) => void;
  children?: ComponentChildren;
}

/** The slide in deep zoom, with a scene drawn over it. */
export function Stage(props: Props) {
  const { slideId, label, camera, scene, isMain = false, onPoint, paint, onDrag, children } = props;
  const host = useRef<HTMLDivElement>(null);
  const [overlay] = useState(() => Object.assign(document.createElement("canvas"), { className: "overlay" }));
  const [viewer, setViewer] = useState<Viewer>();
  const [isLoading, setLoading] = useState(true);
  const [failure, setFailure] = useState<string>();

  useLayoutEffect(() => {
    const url = `slides/${slideId}/image.dzi`;
    const created = createViewer(host.current as HTMLElement, url, isMain);
    created.canvas.role = "application";
    created.canvas.ariaLabel = `${label}. Arrow keys pan, plus and minus zoom.`;
    created.canvas.append(overlay);
    if (isMain && document.activeElement === document.body) created.canvas.focus({ focusVisible: false });
    created.addHandler("open", () => {
      camera.join(created);
      created.world.getItemAt(0).addHandler("fully-loaded-change", (event) => setLoading(!event.fullyLoaded));
      setViewer(created);
    });
    // OpenSeadragon drops the answer's body, which says what is wrong.
    created.addHandler("open-failed", () => request(url).catch((error: Error) => setFailure(error.message)));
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
    };
    draw();
    viewer.addHandler("viewport-change", draw);
    return () => viewer.removeHandler("viewport-change", draw);
  }, [viewer, scene, paint]);

  useLayoutEffect(() => viewer && onDrag && takeOverDragging(viewer, onDrag), [viewer, onDrag]);

  const point = (event: PointerEvent) => {
    if (!viewer || event.target !== overlay) return onPoint?.(null);
    const { x, y, width } = visibleBox(viewer);
    const imagePxPerPx = width / viewer.container.clientWidth;
    onPoint?.({ x: x + event.offsetX * imagePxPerPx, y: y + event.offsetY * imagePxPerPx });
  };

  return (
    <div
      class="stage"
      aria-busy={isLoading && !failure}
      onPointerMove={point}
      onPointerLeave={() => onPoint?.(null)}
    >
      <div ref={host} class="deep-zoom" />
      {failure ? (
        <Placeholder icon={ImageOff} title="This slide cannot be shown">
          <p>{failure}</p>
        </Placeholder>
      ) : (
        children
      )}
    </div>
  );
}
