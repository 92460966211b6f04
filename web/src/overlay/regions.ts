/** Patches of tiles that have one label and touch, at a corner too, as the result's foci do. */

import type { TileData } from "../api/results";
import { type Box, boxAround, type Point } from "../geometry";
import { tileSizedGrid } from "./grid";

export interface Region {
  box: Box;
  /** The edges that face outwards, each as its two ends. */
  edges: Point[][];
  tileCount: number;
  strongestTile: number;
}

/** The regions with the highest sum of `scores`, highest first. */
export function strongestRegions(tiles: TileData, label: number, scores: number[], limit: number): Region[] {
  const score = (tile: number) => scores[tile] ?? 0;
  return groupTouching(tiles, label)
    .map((members) => ({ members, sum: members.reduce((sum, tile) => sum + score(tile), 0) }))
    .sort((a, b) => b.sum - a.sum)
    .slice(0, limit)
    .map(({ members }) => {
      const edges = outerEdges(tiles, members);
      const ends = edges.flat();
      return {
        box: boxAround(
          ends.map(({ x }) => x),
          ends.map(({ y }) => y),
        ),
        edges,
        tileCount: members.length,
        strongestTile: members.reduce((best, tile) => (score(tile) > score(best) ? tile : best)),
      };
    });
}

function groupTouching(tiles: TileData, label: number): number[][] {
  const grid = tileSizedGrid(tiles);
  const stride = grid.columns + 1; // an empty column keeps a row's end from touching the next row's start
  const neighbours = [-stride - 1, -stride, -stride + 1, -1, 1, stride - 1, stride, stride + 1];
  const unvisited = new Map<number, number>(); // from cell to tile
  tiles.values.label?.forEach((value, tile) => {
    if (value !== label) return;
    const column = Math.round(((tiles.x[tile] ?? 0) - grid.x) / grid.cellWidth);
    unvisited.set(Math.round(((tiles.y[tile] ?? 0) - grid.y) / grid.cellHeight) * stride + column, tile);
  });

  const groups: number[][] = [];
  for (const seed of unvisited.keys()) {
    const members: number[] = [];
    const frontier = [seed];
    for (let cell = frontier.pop(); cell !== undefined; cell = frontier.pop()) {
      const tile = unvisited.get(cell);
      if (tile === undefined) continue;
      unvisited.delete(cell);
      members.push(tile);
      for (const step of neighbours) frontier.push(cell + step);
    }
    groups.push(members);
  }
  return groups;
}

function outerEdges(tiles: TileData, members: number[]): Point[][] {
  const { width, height } = tiles;
  const places = members.map((tile) => ({ x: tiles.x[tile] ?? 0, y: tiles.y[tile] ?? 0 }));
  const key = (x: number, y: number) => y * 2 ** 26 + x; // no slide is 2^26 px wide
  const taken = new Set(places.map(({ x, y }) => key(x, y)));
  const edges: Point[][] = [];
  const addEdge = (x: number, y: number, across: number, down: number) => {
    edges.push([
      { x, y },
      { x: x + across, y: y + down },
    ]);
  };
  for (const { x, y } of places) {
    if (!taken.has(key(x, y - height))) addEdge(x, y, width, 0);
    if (!taken.has(key(x, y + height))) addEdge(x, y + height, width, 0);
    if (!taken.has(key(x - width, y))) addEdge(x, y, 0, height);
    if (!taken.has(key(x + width, y))) addEdge(x + width, y, 0, height);
  }
  return edges;
}
