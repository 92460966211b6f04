import { Search } from "lucide-preact";
import { param } from "../address";
import type { Cohort, LabelChange } from "../api/cohorts";
import { count, folded } from "../format";
import { lastList } from "../slide/lastList";
import { Choice } from "../ui/Choice";
import { Pager, pageOf } from "../ui/Pager";
import { refine, searchFor } from "../worklist/query";
import { isCorrected, Row } from "./LabelRow";
import { problemsOf } from "./ProblemList";

const VIEWS = [
  { value: "", text: "All" },
  { value: "problems", text: "With a problem" },
  { value: "corrected", text: "Corrected" },
];

interface Props {
  cohort: Cohort;
  onCorrect: (change: LabelChange) => Promise<boolean>;
}

/** The table's rows with their problems, and their cells to correct. */
export function LabelTable({ cohort, onCorrect }: Props) {
  const problems = Map.groupBy(problemsOf(cohort), ({ subject }) => subject?.row);
  const [view, search] = [param("rows") ?? "", param("search") ?? ""];
  const rows = cohort.slides
    .filter((row) => view !== "problems" || problems.has(row.row))
    .filter((row) => view !== "corrected" || isCorrected(row))
    .filter((row) => folded(`${row.slide} ${row.patient ?? ""}`).includes(folded(search.trim())));
  const page = pageOf(rows);
  const rememberList = () => {
    const slides = rows.flatMap(({ slide_id: id }) => (id ? [{ id, link: `#/slides/${id}` }] : []));
    lastList.value = { title: cohort.name, link: location.hash, slides };
  };

  return (
    <section class="card" aria-label="Rows">
      <div class="card-title">
        <h2>
          Rows <span class="muted">{count(rows.length)}</span>
        </h2>
        <Choice label="Rows shown" options={VIEWS} value={view} onChange={(rows) => refine({ rows })} />
        <label class="search">
          <Search />
          <input
            type="search"
            aria-label="Search slides and patients"
            placeholder="Search slides and patients"
            value={search}
            onInput={(event) => searchFor(event.currentTarget.value)}
          />
        </label>
      </div>
      <table class="listing labels">
        <thead>
          <tr>
            <th scope="col">Row</th>
            <th scope="col">Slide</th>
            <th scope="col">
              {cohort.target ?? "Label"}
              {cohort.task === "survival" && ", and the event"}
            </th>
            <th scope="col">Problems</th>
          </tr>
        </thead>
        <tbody>
          {page.items.map((row) => (
            <Row
              key={`${row.row} ${cohort.slides.indexOf(row)}`}
              row={row}
              cohort={cohort}
              problems={problems.get(row.row) ?? []}
              onCorrect={onCorrect}
              onOpen={rememberList}
            />
          ))}
        </tbody>
      </table>
      {rows.length > 0 && <Pager page={page} />}
    </section>
  );
}
