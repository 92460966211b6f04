import { ArrowDown, ArrowUp, ChevronsUpDown } from "lucide-preact";
import { useState } from "preact/hooks";
import { param } from "../address";
import { type Models, type SlideRow, shownJob } from "../api/catalog";
import { DeleteDialog } from "../jobs/DeleteDialog";
import { mayWrite } from "../session/session";
import { refine } from "./query";
import { Row } from "./Row";

const FIGURE_TITLES = { probability: "Probability", value: "Estimate", risk: "Risk" };

export function SlideTable({ slides, models }: { slides: SlideRow[]; models?: Models }) {
  const [toDelete, setToDelete] = useState<SlideRow>();
  const figure = figureShown(slides);
  return (
    <>
      <table class="slides">
        <thead>
          <tr>
            <SortedColumn title="Slide" first="name" second="-name" />
            <th scope="col">Result</th>
            <SortedColumn title={FIGURE_TITLES[figure]} first={`-${figure}`} second={figure} />
            <th scope="col">Model</th>
            <SortedColumn title="Added" first="-created" second="created" />
            {mayWrite.value && (
              <th scope="col">
                <span class="unseen">Actions</span>
              </th>
            )}
          </tr>
        </thead>
        <tbody>
          {slides.map((slide) => (
            <Row
              key={slide.id}
              slide={slide}
              negativeClass={models?.items.find(({ name }) => name === shownJob(slide).model)?.negative_class}
              onDelete={() => setToDelete(slide)}
            />
          ))}
        </tbody>
      </table>
      {toDelete && <DeleteDialog slide={toDelete} onClose={() => setToDelete(undefined)} />}
    </>
  );
}

/** The figure that the list is sorted by, or else the first kind that its results have. */
function figureShown(slides: SlideRow[]): keyof typeof FIGURE_TITLES {
  const figures = ["probability", "value", "risk"] as const;
  return (
    figures.find((name) => param("sort")?.endsWith(name)) ??
    figures.find((name) => slides.some((slide) => typeof shownJob(slide).summary?.[name] === "number")) ??
    "probability"
  );
}

/** A heading whose first click gives one order and whose second gives the other. */
function SortedColumn({ title, first, second }: { title: string; first: string; second: string }) {
  const order = param("sort") ?? "-created";
  const direction = ![first, second].includes(order)
    ? "none"
    : order.startsWith("-")
      ? "descending"
      : "ascending";
  const Icon = { none: ChevronsUpDown, ascending: ArrowUp, descending: ArrowDown }[direction];
  return (
    <th scope="col" aria-sort={direction}>
      <button type="button" onClick={() => refine({ sort: order === first ? second : first })}>
        {title} <Icon />
      </button>
    </th>
  );
}
