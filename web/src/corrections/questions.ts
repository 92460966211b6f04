/** Tiles that are put to the user. An answer is an annotation with the tile's own outline. */

import { useState } from "preact/hooks";
import { type Feature, IGNORE, newRegion, pathsOf } from "../api/annotations";
import { type Box, corners } from "../geometry";
import type { Editor } from "./editor";
import { featuresOf } from "./saving";

export interface Question {
  slideId: string;
  box: Box;
  /** The class that accepting the tile gives it. */
  className: string;
  caption: string;
}

export interface Questions<Item extends Question = Question> {
  items: Item[];
  /** Undefined before the first tile is chosen, and after the last is answered. */
  current?: Item;
  choose: (item: Item | undefined) => void;
  answerOf: (item: Item) => Feature | undefined;
  /** Give the current tile this label, and go on to the next that has no answer. */
  answer: (label: string) => void;
}

export function useQuestions<Item extends Question>(
  editor: Editor,
  items: Item[],
  onChoose?: (item: Item | undefined) => void,
): Questions<Item> {
  const [chosen, setChosen] = useState<Item>();
  const current = chosen && items.includes(chosen) ? chosen : undefined;
  const choose = (item: Item | undefined) => {
    setChosen(item);
    onChoose?.(item);
  };
  const answersOf = ({ slideId, box }: Item) =>
    featuresOf(slideId)?.filter((feature) => outlines(feature, box)) ?? [];

  const answer = (label: string) => {
    if (!current) return;
    const add = [newRegion(corners(current.box), label)];
    editor.apply({ slideId: current.slideId, add, remove: answersOf(current) }, () => choose(current));
    choose(items.slice(items.indexOf(current) + 1).find((item) => answersOf(item).length === 0));
  };
  return { items, current, choose, answerOf: (item) => answersOf(item).at(-1), answer };
}

export function labelText(label: string): string {
  return label === IGNORE ? "Unsure" : label || "No class";
}

function outlines({ geometry }: Feature, { x, y, width, height }: Box): boolean {
  // Most annotations are long freehand lines, which are ruled out before they are converted.
  if ((geometry.coordinates as unknown[][] | undefined)?.[0]?.length !== 5) return false;
  const isCorner = (at: { x: number; y: number }) =>
    (at.x === x || at.x === x + width) && (at.y === y || at.y === y + height);
  return pathsOf(geometry).flat().every(isCorner);
}
