/** Where each tile's point lies on a plot of a given size, and how the points are drawn. */

import type { FeatureMap, Layer, TileData } from "../api/results";
import { boxAround, clamp, type Point } from "../geometry";
import { Scale } from "../overlay/scale";

const MARGIN_PX = 22;
const REACH_PX = 14;
const GROUND = "#26333d";
// A point that its layer leaves clear, and so what shows through a faint colour.
const PLAIN_RGB = [98, 113, 125];
const UNSELECTED_ALPHA = 0.16;

export class Plot {
  /** By tile. One that was not assessed has none. */
  readonly points = new Map<number, Point>();
  private readonly zoom: number;

  constructor(
    map: FeatureMap,
    readonly width: number,
    readonly height: number,
  ) {
    const extent = boxAround(
      map.x.filter((x) => x !== null),
      map.y.filter((y) => y !== null),
    );
    const zoom = Math.min(
      (width - 2 * MARGIN_PX) / (extent.width || 1),
      (height - 2 * MARGIN_PX) / (extent.height || 1),
    );
    this.zoom = zoom;
    for (const [tile, x] of map.x.entries()) {
      const y = map.y[tile] ?? 0;
      if (x !== null)
        this.points.set(tile, { x: width / 2 + (x - 0.5) * zoom, y: height / 2 + (y - 0.5) * zoom });
    }
  }

  tileNear(at: Point): number | undefined {
    let [nearest, least]: [number | undefined, number] = [undefined, REACH_PX];
    for (const [tile, { x, y }] of this.points) {
      const distance = Math.hypot(x - at.x, y - at.y);
      if (distance < least) [nearest, least] = [tile, distance];
    }
    return nearest;
  }

  /** Where a point of the plot lies on the map, which runs from 0 to 1. */
  onMap({ x, y }: Point): Point {
    return { x: 0.5 + (x - this.width / 2) / this.zoom, y: 0.5 + (y - this.height / 2) / this.zoom };
  }

  /** Selected points are drawn last, and before them the strongest, so that a few are not buried. */
  draw(
    canvas: HTMLCanvasElement,
    tiles: TileData,
    layer: Layer,
    threshold: number,
    selected?: number[],
  ): void {
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    const context = canvas.getContext("2d") as CanvasRenderingContext2D;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.fillStyle = GROUND;
    context.fillRect(0, 0, this.width, this.height);

    const [pixelOf, values] = [new Scale(layer).pixels(), tiles.values[layer.name]];
    const chosen = selected && new Set(selected);
    const dots = [...this.points].map(([tile, point]) => {
      const value = values?.[tile] ?? 0;
      const pixel = Math.abs(value) >= threshold ? pixelOf(value) : 0;
      return { point, pixel, isLit: chosen?.has(tile) ?? true };
    });
    dots.sort((a, b) => Number(a.isLit) - Number(b.isLit) || (a.pixel >>> 24) - (b.pixel >>> 24));
    const radius = clamp(Math.min(this.width, this.height) / 7 / Math.sqrt(dots.length), 1.2, 4.5);
    for (const { point, pixel, isLit } of dots) {
      context.globalAlpha = isLit ? 1 : UNSELECTED_ALPHA;
      context.fillStyle = overPlain(pixel);
      context.beginPath();
      context.arc(point.x, point.y, radius, 0, 2 * Math.PI);
      context.fill();
    }
  }
}

/** An RGBA pixel laid over the plain grey, as a CSS colour. */
function overPlain(pixel: number): string {
  const alpha = (pixel >>> 24) / 255;
  const mixed = PLAIN_RGB.map(
    (plain, channel) => plain + alpha * (((pixel >>> (8 * channel)) & 255) - plain),
  );
  return `rgb(${mixed.map(Math.round).join()})`;
}
