/** All that is drawn over the tissue. */

import type { Box, Point } from "../geometry";
import type { Heatmap } from "./heatmap";

const STRIPE_PERIOD_PX = 8;
const SHADE = "#16222bb8";

export interface Marks {
  /** Rings around the chosen tile or region, and around the tile under the pointer. */
  outlines: Point[][];
  /** The chosen tile, whose tissue is left bare. */
  bare?: Box;
  /** With this, all is shaded but these tiles, which are left bare. */
  lit?: Heatmap;
}

export interface Scene extends Marks {
  heatmap?: Heatmap;
  /** The tissue that was not assessed. It is drawn on every layer, striped. */
  flaws: Heatmap[];
  opacity: number;
}

export function drawScene(context: CanvasRenderingContext2D, scene: Scene, view: Box): void {
  const { width, height } = context.canvas;
  const [zoomX, zoomY] = [width / view.width, height / view.height];
  const onScreen = ({ x, y }: Point): Point => ({ x: (x - view.x) * zoomX, y: (y - view.y) * zoomY });
  context.globalAlpha = scene.opacity;
  for (const flaw of scene.flaws) flaw.draw(context, view);
  if (scene.flaws.length > 0) stripeWhatIsDrawn(context);
  scene.heatmap?.draw(context, view);
  context.globalAlpha = 1;
  if (scene.lit) shadeAllBut(context, scene.lit, view);
  if (scene.bare) {
    const { x, y } = onScreen(scene.bare);
    context.clearRect(x, y, scene.bare.width * zoomX, scene.bare.height * zoomY);
  }
  context.beginPath();
  for (const ring of scene.outlines) traceRing(context, ring.map(onScreen));
  strokeOnAnyBackground(context);
}

function shadeAllBut(context: CanvasRenderingContext2D, lit: Heatmap, view: Box): void {
  context.save();
  context.fillStyle = SHADE;
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  context.globalCompositeOperation = "destination-out";
  lit.draw(context, view);
  context.restore();
}

function stripeWhatIsDrawn(context: CanvasRenderingContext2D): void {
  const { width, height } = context.canvas;
  context.save();
  context.globalCompositeOperation = "source-atop";
  context.globalAlpha = 0.5;
  context.strokeStyle = "#ffffff";
  context.lineWidth = 2 * devicePixelRatio;
  context.beginPath();
  for (let x = 0; x < width + height; x += STRIPE_PERIOD_PX * devicePixelRatio) {
    context.moveTo(x, 0);
    context.lineTo(x - height, height);
  }
  context.stroke();
  context.restore();
}

function traceRing(context: CanvasRenderingContext2D, ring: Point[]): void {
  ring.forEach(({ x, y }, index) => {
    context[index === 0 ? "moveTo" : "lineTo"](x, y);
  });
  context.closePath();
}

export function strokeOnAnyBackground(context: CanvasRenderingContext2D): void {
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
