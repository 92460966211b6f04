/** Positions are image pixels: level-0 pixels counted from the origin of the slide's bounds. */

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
