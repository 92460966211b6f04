/** OpenSeadragon, set up for slides. */

import OpenSeadragon from "openseadragon";
import { type Box, boxOf, centreOf, clamp, diagonal, type Point } from "../geometry";

export type Viewer = OpenSeadragon.Viewer;

/** Screen pixels per image pixel at the deepest zoom. */
export const GREATEST_SCALE = 4.2;
const NAVIGATOR_PX = 140;

export function createViewer(element: HTMLElement, showNavigator: boolean): Viewer {
  forestallInlineStyle();
  const viewer = OpenSeadragon({
    element,
    drawer: "canvas", // a browser allows few WebGL contexts, and each branch has a viewer
    showNavigationControl: false,
    showNavigator,
    navigatorAutoFade: false,
    navigatorBackground: "#ffffff",
    navigatorBorderColor: "#ffffff",
    navigatorDisplayRegionColor: "#ffffff",
    navigatorWidth: 1,
    navigatorHeight: 1,
    animationTime: matchMedia("(prefers-reduced-motion)").matches ? 0 : 0.5,
    gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    zoomPerScroll: 1.3,
    maxZoomPixelRatio: GREATEST_SCALE,
    minZoomImageRatio: 0.5,
    smoothTileEdgesMinZoom: Infinity, // its smoothing shifts the tissue under the overlay
    immediateRender: true,
    imageLoaderLimit: 6,
  });
  viewer.addHandler("canvas-key", (event) => {
    // The overlay and the links know no rotation or flip, and the letters that would pan are the page's own keys.
    if (/^[rfwasd]$/i.test((event.originalEvent as KeyboardEvent).key)) event.preventDefaultAction = true;
  });
  if (showNavigator) viewer.addHandler("open", () => fitNavigatorToSlide(viewer));
  return viewer;
}

/** Report each click or tap, and the middle of the view on Enter. Returns what ends this. */
export function onTaps(viewer: Viewer, onTap: (point: Point) => void): () => void {
  const click = ({ quick, position }: OpenSeadragon.CanvasClickEvent) =>
    quick && onTap(viewer.viewport.viewerElementToImageCoordinates(position));
  const key = ({ key }: KeyboardEvent) => key === "Enter" && onTap(centreOf(visibleBox(viewer)));
  viewer.addHandler("canvas-click", click);
  const { canvas } = viewer;
  canvas.addEventListener("keydown", key);
  return () => {
    viewer.removeHandler("canvas-click", click);
    canvas.removeEventListener("keydown", key);
  };
}

/** Make a drag report its points, and then null, in place of panning. Returns what ends this. */
export function takeOverDragging(viewer: Viewer, onDrag: (point: Point | null) => void): () => void {
  let pressedAt: OpenSeadragon.Point | undefined;
  const press = ({ position }: OpenSeadragon.CanvasPressEvent) => {
    pressedAt = position;
  };
  const move = (event: OpenSeadragon.CanvasDragEvent) => {
    event.preventDefaultAction = true;
    if (pressedAt) onDrag(viewer.viewport.viewerElementToImageCoordinates(pressedAt));
    pressedAt = undefined;
    onDrag(viewer.viewport.viewerElementToImageCoordinates(event.position));
  };
  const end = (event: Omit<OpenSeadragon.CanvasDragEvent, "delta">) => {
    event.preventDefaultAction = true; // a flick
    onDrag(null);
  };
  viewer.addHandler("canvas-press", press);
  viewer.addHandler("canvas-drag", move);
  viewer.addHandler("canvas-drag-end", end);
  return () => {
    viewer.removeHandler("canvas-press", press);
    viewer.removeHandler("canvas-drag", move);
    viewer.removeHandler("canvas-drag-end", end);
  };
}

function imageSize(viewer: Viewer): Point {
  return viewer.world.getItemAt(0).getContentSize();
}

/** The part of the image that is on the screen at this moment. */
export function visibleBox(viewer: Viewer): Box {
  const { x, y, width, height } = viewer.viewport.getBounds(true).times(imageSize(viewer).x);
  return { x, y, width, height };
}

/** The same without the margins around the slide, which would shrink it in a pane of another shape. */
export function visibleSlide(viewer: Viewer): Box {
  const size = imageSize(viewer);
  return boxOf(
    diagonal(visibleBox(viewer)).map(({ x, y }) => ({ x: clamp(x, 0, size.x), y: clamp(y, 0, size.y) })),
  );
}

export function fitBox(viewer: Viewer, { x, y, width, height }: Box, immediately: boolean): void {
  const bounds = new OpenSeadragon.Rect(x, y, width, height).times(1 / imageSize(viewer).x);
  viewer.viewport.fitBounds(bounds, immediately);
}

function fitNavigatorToSlide(viewer: Viewer): void {
  const { x, y } = imageSize(viewer);
  viewer.navigator.setWidth(Math.round((NAVIGATOR_PX * x) / Math.max(x, y)));
  viewer.navigator.setHeight(Math.round((NAVIGATOR_PX * y) / Math.max(x, y)));
}

// OpenSeadragon adds an inline style sheet, which the content security policy refuses, unless it
// finds this marker. Outside the HTML namespace the marker is not itself a style sheet.
function forestallInlineStyle(): void {
  const attribute = "data-openseadragon-mobile-css";
  if (document.querySelector(`[${attribute}]`)) return;
  document.head.appendChild(document.createElementNS(null, "style")).setAttribute(attribute, "");
}
