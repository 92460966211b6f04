/** One layer of a result at one threshold, ready to draw on any part of the slide. */

import type { Layer, Stop, TileData } from "../api/results";
import { type Box, clamp } from "../geometry";
import { exactGrid, type Grid, gridOver, tileSizedGrid } from "./grid";
import { Scale } from "./scale";

export class Heatmap {
  private readonly smooth: boolean;
  private readonly wholeSlide: { grid: Grid; picture: OffscreenCanvas } | null;

  constructor(
    readonly tiles: TileData,
    readonly layer: Layer,
    private readonly threshold: number,
    smooth: boolean,
  ) {
    this.smooth = smooth && layer.scale !== "categories";
    const grid = this.smooth ? tileSizedGrid(tiles) : exactGrid(tiles);
    this.wholeSlide = grid && { grid, picture: this.paint(grid) };
  }

  /** Fill the context's canvas with the part of the map that lies in `view`. */
  draw(context: CanvasRenderingContext2D, view: Box): void {
    const { width, height } = context.canvas;
    const [zoomX, zoomY] = [width / view.width, height / view.height];
    if (!this.wholeSlide) {
      // Tiles on several lattices share no coarse grid, so the screen's pixels are the cells.
      context.drawImage(this.paint(gridOver(view, 1 / zoomX, 1 / zoomY)), 0, 0);
      return;
    }
    // Only the cells in view are scaled: a browser misplaces a picture that is millions of pixels wide.
    const { grid, picture } = this.wholeSlide;
    const [column, columns] = cellsInView(view.x - grid.x, view.width, grid.cellWidth, grid.columns);
    const [row, rows] = cellsInView(view.y - grid.y, view.height, grid.cellHeight, grid.rows);
    context.imageSmoothingEnabled = this.smooth || grid.cellWidth * zoomX < 1;
    context.drawImage(
      picture,
      column,
      row,
      columns,
      rows,
      (grid.x + column * grid.cellWidth - view.x) * zoomX,
      (grid.y + row * grid.cellHeight - view.y) * zoomY,
      columns * grid.cellWidth * zoomX,
      rows * grid.cellHeight * zoomY,
    );
  }

  private paint(grid: Grid): OffscreenCanvas {
    const image = new ImageData(grid.columns, grid.rows);
    const pixels = new Uint32Array(image.data.buffer);
    const pixelOf = new Scale(this.layer).pixels();
    const { sums, counts } = this.accumulate(grid);
    for (let cell = 0; cell < pixels.length; cell++) {
      const count = counts[cell];
      if (!count) continue;
      const value = (sums[cell] ?? 0) / count;
      if (Math.abs(value) >= this.threshold) pixels[cell] = pixelOf(value);
    }
    const picture = new OffscreenCanvas(grid.columns, grid.rows);
    picture.getContext("2d")?.putImageData(image, 0, 0);
    return picture;
  }

  /** Where tiles overlap, scores are averaged and the last label wins, as in the exported pictures. */
  private accumulate(grid: Grid): { sums: Float64Array; counts: Uint16Array } {
    const { tiles } = this;
    const values = tiles.values[this.layer.name]; // the layer of analysed tiles has none: all are 0
    const kept = this.layer.scale === "categories" ? 0 : 1;
    const sums = new Float64Array(grid.columns * grid.rows);
    const counts = new Uint16Array(sums.length);
    const columnAt = (x: number) => clamp(Math.round((x - grid.x) / grid.cellWidth), 0, grid.columns);
    const rowAt = (y: number) => clamp(Math.round((y - grid.y) / grid.cellHeight), 0, grid.rows);
    for (let index = 0; index < tiles.count; index++) {
      if (tiles.flaws?.[index]) continue;
      const x = tiles.x[index] ?? 0;
      const y = tiles.y[index] ?? 0;
      const left = columnAt(x);
      const right = columnAt(x + tiles.width);
      for (let row = rowAt(y), bottom = rowAt(y + tiles.height); row < bottom; row++) {
        for (let cell = row * grid.columns + left; cell < row * grid.columns + right; cell++) {
          sums[cell] = kept * (sums[cell] ?? 0) + (values?.[index] ?? 0);
          counts[cell] = kept * (counts[cell] ?? 0) + 1;
        }
      }
    }
    return { sums, counts };
  }
}

/** The first cell and the number of cells that a stretch touches, with one to spare for smoothing. */
function cellsInView(start: number, length: number, cellSize: number, cells: number): [number, number] {
  const first = clamp(Math.floor(start / cellSize) - 1, 0, cells);
  return [first, clamp(Math.ceil((start + length) / cellSize) + 1, 0, cells) - first];
}

/** The tiles that were not assessed, as a map of one colour for each cause. */
export function flawMaps(tiles: TileData, layer: Layer): Heatmap[] {
  return Object.entries(layer.not_assessed).flatMap(([cause, stop]) => {
    const places = tiles.not_assessed[cause];
    return places ? plainMap(tiles, places, layer, stop) : [];
  });
}

/** Some of the tiles, in an opaque colour. */
export function maskOf(tiles: TileData, chosen: number[], layer: Layer): Heatmap {
  const [x, y] = [chosen.map((tile) => tiles.x[tile] ?? 0), chosen.map((tile) => tiles.y[tile] ?? 0)];
  return plainMap(tiles, { x, y }, layer, { value: 0, color: "#000000", alpha: 1, label: "" });
}

function plainMap(tiles: TileData, places: Pick<TileData, "x" | "y">, layer: Layer, stop: Stop): Heatmap {
  const some = { ...tiles, ...places, count: places.x.length, values: {}, flaws: undefined };
  return new Heatmap(some, { ...layer, scale: "categories", stops: [{ ...stop, value: 0 }] }, 0, false);
}
