/** Annotations as they are drawn over the tissue: an outline in the colour of their class. */

import { type Feature, IGNORE, pathsOf } from "../api/annotations";
import type { Layer } from "../api/results";
import { type Box, boxOf, grow, type Point } from "../geometry";

const TUMOUR_COLOR = "#f0e442";
const OTHER_COLOR = "#00d0ff";
const IGNORE_COLOR = "#b388ff";
const POINT_RADIUS_PX = 4;
const LEAST_MARGIN_PX = 100;

export interface Shape {
  color: string;
  paths: Point[][];
}

/** A class has the colour that it has on the map of labels. "Tumor" is "tumour". */
export function colorOf(label: string, layers: Layer[]): string {
  const plain = (name: string) => name.toLowerCase().replace("tumour", "tumor");
  const stops = layers.find(({ kind }) => kind === "label")?.stops ?? [];
  const color = stops.find((stop) => plain(stop.label) === plain(label))?.color;
  if (color) return color;
  if (plain(label) === "tumor") return TUMOUR_COLOR;
  return label === IGNORE ? IGNORE_COLOR : OTHER_COLOR;
}

export function shapeOf({ label, geometry }: Feature, layers: Layer[]): Shape {
  return { color: colorOf(label, layers), paths: pathsOf(geometry) };
}

/** The part of the slide that shows these annotations. */
export function surroundings(features: Feature[]): Box | undefined {
  const points = features.flatMap(({ geometry }) => pathsOf(geometry).flat());
  const box = boxOf(points);
  return points.length > 0 ? grow(box, Math.max(LEAST_MARGIN_PX, box.width / 4, box.height / 4)) : undefined;
}

export function paintShapes(context: CanvasRenderingContext2D, view: Box, shapes: Shape[]): void {
  const scale = context.canvas.width / view.width;
  const radius = POINT_RADIUS_PX * devicePixelRatio;
  context.lineJoin = context.lineCap = "round";
  for (const color of new Set(shapes.map((shape) => shape.color))) {
    context.beginPath();
    for (const path of shapes.flatMap((shape) => (shape.color === color ? shape.paths : []))) {
      for (const [index, point] of path.entries()) {
        const [x, y] = [(point.x - view.x) * scale, (point.y - view.y) * scale];
        if (path.length > 1) context[index === 0 ? "moveTo" : "lineTo"](x, y);
        else context.roundRect(x - radius, y - radius, 2 * radius, 2 * radius, radius);
      }
    }
    for (const [style, widthPx] of [
      ["#16222b", 5],
      [color, 2.5],
    ] as const) {
      context.strokeStyle = style;
      context.lineWidth = widthPx * devicePixelRatio;
      context.stroke();
    }
  }
}
