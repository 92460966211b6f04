import { ArrowDown, ArrowUp, ChevronsUpDown } from "lucide-preact";
import { useState } from "preact/hooks";
import { param } from "../address";
import type { Models, SlideRow } from "../api/catalog";
import { DeleteDialog } from "../jobs/DeleteDialog";
import { mayWrite } from "../session/session";
import { refine } from "./query";
import { Row } from "./Row";

export function SlideTable({ slides, models }: { slides: SlideRow[]; models?: Models }) {
  const [toDelete, setToDelete] = useState<SlideRow>();
  return (
    <>
      <table class="slides">
        <thead>
          <tr>
            <SortedColumn title="Slide" first="name" second="-name" />
            <th scope="col">Result</th>
            <SortedColumn title="Probability" first="-probability" second="probability" />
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
              negativeClass={models?.items.find(({ name }) => name === slide.job.model)?.negative_class}
              onDelete={() => setToDelete(slide)}
            />
          ))}
        </tbody>
      </table>
      {toDelete && <DeleteDialog slide={toDelete} onClose={() => setToDelete(undefined)} />}
    </>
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
