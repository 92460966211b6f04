/** Tiles are drawn as one small picture, a pixel for each cell of a grid, so they can have no seams. */

import type { TileData } from "../api/results";
import { type Box, boxAround } from "../geometry";

// Past these, painting the whole slide costs more than painting the screen, or a browser refuses the canvas.
const MAX_CELLS = 2048 * 2048;
const MAX_SIDE_CELLS = 16_384;

export interface Grid {
  x: number;
  y: number;
  cellWidth: number;
  cellHeight: number;
  columns: number;
  rows: number;
}

/** The coarsest grid on whose lines every tile's edges lie, or null if that one is too fine to hold. */
export function exactGrid(tiles: TileData): Grid | null {
  const extent = tileExtent(tiles);
  const cellWidth = tiles.x.reduce((step, x) => greatestCommonDivisor(x - extent.x, step), tiles.width);
  const cellHeight = tiles.y.reduce((step, y) => greatestCommonDivisor(y - extent.y, step), tiles.height);
  const grid = gridOver(extent, cellWidth, cellHeight);
  const fits = grid.columns * grid.rows <= MAX_CELLS && Math.max(grid.columns, grid.rows) <= MAX_SIDE_CELLS;
  return fits ? grid : null;
}

/** One cell to a tile: what a smooth map interpolates between. */
export function tileSizedGrid(tiles: TileData): Grid {
  return gridOver(tileExtent(tiles), tiles.width, tiles.height);
}

export function gridOver({ x, y, width, height }: Box, cellWidth: number, cellHeight: number): Grid {
  const [columns, rows] = [Math.ceil(width / cellWidth), Math.ceil(height / cellHeight)];
  return { x, y, cellWidth, cellHeight, columns, rows };
}

function tileExtent(tiles: TileData): Box {
  const box = boxAround(tiles.x, tiles.y);
  return { ...box, width: box.width + tiles.width, height: box.height + tiles.height };
}

function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}
