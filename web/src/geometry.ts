/** Positions are image pixels: level-0 pixels counted from the origin of the slide's bounds. */

const MOST_CORNERS = 120;

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
  height: number;
}

export function boxAround(xs: Iterable<number>, ys: Iterable<number>): Box {
  const [x, right] = extent(xs);
  const [y, bottom] = extent(ys);
  return { x, y, width: right - x, height: bottom - y };
}

export function boxOf(points: Point[]): Box {
  return boxAround(
    points.map(({ x }) => x),
    points.map(({ y }) => y),
  );
}

export function corners({ x, y, width, height }: Box): Point[] {
  return [
    { x, y },
    { x: x + width, y },
    { x: x + width, y: y + height },
    { x, y: y + height },
  ];
}

/** The top left and the bottom right corner, which `boxOf` makes a box again. */
export function diagonal({ x, y, width, height }: Box): Point[] {
  return [
    { x, y },
    { x: x + width, y: y + height },
  ];
}

/** A lasso has a point for every move of the mouse, which is more than an address should hold. */
export function thinned(ring: Point[]): Point[] {
  const step = Math.ceil(ring.length / MOST_CORNERS);
  return ring.filter((_, index) => index % step === 0);
}

export function centreOf({ x, y, width, height }: Box): Point {
  return { x: x + width / 2, y: y + height / 2 };
}

/** Whether a point lies inside a ring: a line from it to the right crosses the ring an odd number of times. */
export function isInside({ x, y }: Point, ring: Point[]): boolean {
  let inside = false;
  let from = ring.at(-1);
  for (const to of ring) {
    if (from && from.y > y !== to.y > y && x < from.x + ((y - from.y) / (to.y - from.y)) * (to.x - from.x)) {
      inside = !inside;
    }
    from = to;
  }
  return inside;
}

/** A box as the address writes it. */
export function writeBox({ x, y, width, height }: Box): string {
  return [x, y, width, height].map(Math.round).join();
}

/** Points as the address writes them: x,y,x,y. */
export function writePoints(points: Point[]): string {
  return points.flatMap(({ x, y }) => [Math.round(x), Math.round(y)]).join();
}

/** The reverse of `writePoints`. Mangled text gives no points. */
export function parsePoints(text: string | null): Point[] {
  if (!text || !/^-?\d+,-?\d+(,-?\d+,-?\d+)*$/.test(text)) return [];
  return [...text.matchAll(/(-?\d+),(-?\d+)/g)].map(([, x, y]) => ({ x: Number(x), y: Number(y) }));
}

export function grow({ x, y, width, height }: Box, margin: number): Box {
  return { x: x - margin, y: y - margin, width: width + 2 * margin, height: height + 2 * margin };
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

// Math.min(...values) overflows the stack on a large slide.
function extent(values: Iterable<number>): [number, number] {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}
