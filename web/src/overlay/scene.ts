/** All that is drawn over the tissue. */

import type { TileData } from "../api/results";
import type { Box, Point } from "../geometry";
import type { Heatmap } from "./heatmap";

export interface Scene {
  heatmap: Heatmap;
  opacity: number;
  /** Rings around the chosen tile or region, and around the tile under the pointer. */
  outlines: Point[][];
}

export function drawScene(context: CanvasRenderingContext2D, scene: Scene, view: Box): void {
  const { width, height } = context.canvas;
  const onScreen = ({ x, y }: Point): Point => ({
    x: ((x - view.x) * width) / view.width,
    y: ((y - view.y) * height) / view.height,
  });
  context.globalAlpha = scene.opacity;
  scene.heatmap.draw(context, view);
  context.globalAlpha = 1;
  context.beginPath();
  traceCrosses(context, scene.heatmap.tiles, onScreen);
  for (const ring of scene.outlines) traceRing(context, ring.map(onScreen));
  strokeOnAnyBackground(context);
}

/** Unreadable tiles are crossed out on every layer. */
function traceCrosses(context: CanvasRenderingContext2D, tiles: TileData, onScreen: (at: Point) => Point) {
  tiles.unreadable.x.forEach((x, index) => {
    const y = tiles.unreadable.y[index] ?? 0;
    const from = onScreen({ x, y });
    const to = onScreen({ x: x + tiles.width, y: y + tiles.height });
    context.rect(from.x, from.y, to.x - from.x, to.y - from.y);
    context.lineTo(to.x, to.y);
    context.moveTo(to.x, from.y);
    context.lineTo(from.x, to.y);
  });
}

function traceRing(context: CanvasRenderingContext2D, ring: Point[]): void {
  ring.forEach(({ x, y }, index) => {
    context[index === 0 ? "moveTo" : "lineTo"](x, y);
  });
  context.closePath();
}

function strokeOnAnyBackground(context: CanvasRenderingContext2D): void {
  context.lineJoin = "round";
  for (const [style, widthPx] of [
    ["#ffffff", 3.5],
    ["#16222b", 1.5],
  ] as const) {
    context.strokeStyle = style;
    context.lineWidth = widthPx * devicePixelRatio;
    context.stroke();
  }
}
