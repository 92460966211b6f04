import { useEffect, useRef, useState } from "preact/hooks";
import type { Point } from "../geometry";
import { useKeys } from "../ui/useKeys";

export interface Stroke {
  points: Point[];
  /** Takes each point of the drag, and then null. */
  drag: (point: Point | null) => void;
}

/** The line that is being dragged. Turning it off drops the line. */
export function useStroke(isOn: boolean, onEnd: (ring: Point[]) => void): Stroke {
  const latest = useRef<Point[]>([]); // several points may come between two renders
  const [points, setPoints] = useState<Point[]>([]);
  const drag = (point: Point | null) => {
    if (!point && latest.current.length > 2) onEnd(latest.current);
    latest.current = point ? [...latest.current, point] : [];
    setPoints(latest.current);
  };
  useEffect(() => {
    latest.current = [];
    setPoints([]);
  }, [isOn]);
  return { points, drag };
}

export interface Lasso {
  points: Point[];
  /** For the stage. It is there only while the lasso is on. */
  drag?: Stroke["drag"];
  toggle: () => void;
}

/** A stroke that D turns on. It turns itself off after one ring, so that a drag pans again. */
export function useLasso(onEnd: (ring: Point[]) => void): Lasso {
  const [isOn, setOn] = useState(false);
  const { points, drag } = useStroke(isOn, (ring) => {
    setOn(false);
    onEnd(ring);
  });
  const toggle = () => setOn(!isOn);
  useKeys({ d: toggle, escape: () => setOn(false) });
  return { points, drag: isOn ? drag : undefined, toggle };
}
