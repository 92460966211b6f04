/** A line whose length is shown. The address holds its ends as `ruler`, so every view and link has it. */

import { param, setParams } from "../address";
import type { PixelSize } from "../api/results";
import { count, length } from "../format";
import { type Box, type Point, parsePoints, writePoints } from "../geometry";
import { strokeOnAnyBackground } from "../overlay/scene";

const TICK_PX = 6;
const LABEL_HEIGHT_PX = 20;

export function rulerEnds(): Point[] {
  return parsePoints(param("ruler"));
}

/** Move the ruler's end, or lay a ruler here if there is none. */
export function stretchRuler(to: Point): void {
  setParams({ ruler: writePoints([rulerEnds()[0] ?? to, to]) });
}

export function rulerText([from, to]: Point[], pixelSize?: PixelSize | null): string {
  if (!from || !to) return "";
  const [across, down] = [to.x - from.x, to.y - from.y];
  if (!pixelSize) return `${count(Math.round(Math.hypot(across, down)))} px`;
  return length(Math.hypot(across * pixelSize.x_um, down * pixelSize.y_um));
}

export function paintRuler(context: CanvasRenderingContext2D, view: Box, ends: Point[], text: string): void {
  const zoom = context.canvas.width / view.width;
  const [from, to] = ends.map(({ x, y }) => ({ x: (x - view.x) * zoom, y: (y - view.y) * zoom }));
  if (!from || !to) return;
  const angle = Math.atan2(to.y - from.y, to.x - from.x);
  const [tick, height] = [TICK_PX * devicePixelRatio, LABEL_HEIGHT_PX * devicePixelRatio];
  context.beginPath();
  context.moveTo(from.x, from.y);
  context.lineTo(to.x, to.y);
  for (const { x, y } of [from, to]) {
    context.moveTo(x - tick * Math.sin(angle), y + tick * Math.cos(angle));
    context.lineTo(x + tick * Math.sin(angle), y - tick * Math.cos(angle));
  }
  strokeOnAnyBackground(context);

  // The label stands beyond the end, where it hides nothing of what is measured.
  Object.assign(context, {
    font: `600 ${0.6 * height}px "Inter Variable"`,
    textAlign: "center",
    textBaseline: "middle",
  });
  const width = context.measureText(text).width + 2 * tick;
  const [x, y] = [to.x + (width / 2 + tick) * Math.cos(angle), to.y + (height / 2 + tick) * Math.sin(angle)];
  context.fillStyle = "#16222b";
  context.fillRect(x - width / 2, y - height / 2, width, height);
  context.fillStyle = "white";
  context.fillText(text, x, y);
}
