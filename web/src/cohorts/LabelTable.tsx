import { Search, Undo2 } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { param } from "../address";
import type { Cohort, CohortSlide, LabelChange } from "../api/cohorts";
import { count, folded } from "../format";
import { mayWrite } from "../session/session";
import { lastList } from "../slide/lastList";
import { Choice } from "../ui/Choice";
import { IconButton } from "../ui/IconButton";
import { Pager, pageOf } from "../ui/Pager";
import { Prose } from "../ui/Prose";
import { refine, searchFor } from "../worklist/query";

const VIEWS = [
  { value: "", text: "All" },
  { value: "problems", text: "With a problem" },
  { value: "corrected", text: "Corrected" },
];
const STATUSES = { slide: "", features: "Feature file", missing: "No slide", deleted: "Slide deleted" };
// Holds a character that no class name does.
const ANOTHER = "\0";

interface Props {
  cohort: Cohort;
  onCorrect: (change: LabelChange) => Promise<boolean>;
}

/** The table's rows with their problems, and their labels to correct. */
export function LabelTable({ cohort, onCorrect }: Props) {
  const problems = Map.groupBy(cohort.problems, ({ subject }) => subject?.row);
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
            <tr key={`${row.row} ${row.slide}`}>
              <td class="muted">{row.row}</td>
              <th scope="row">
                {row.slide_id ? (
                  <a href={`#/slides/${row.slide_id}`} onClick={rememberList}>
                    {row.slide}
                  </a>
                ) : (
                  row.slide
                )}{" "}
                <span class="caption">
                  {[row.patient && `Patient ${row.patient}`, STATUSES[row.status]]
                    .filter(Boolean)
                    .join(" · ")}
                </span>
              </th>
              <td>
                {cohort.target && (
                  <Label key={cohort.target} row={row} cohort={cohort} onCorrect={onCorrect} />
                )}
              </td>
              <td class="row-problems">
                {problems.get(row.row)?.map(({ message }) => (
                  <p key={message}>
                    <Prose text={message} />
                  </p>
                ))}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > 0 && <Pager page={page} />}
    </section>
  );
}

function Label({ row, cohort, onCorrect }: Props & { row: CohortSlide }) {
  const { slide, event } = row;
  const label = row.label ?? "";
  const hasEvent = typeof event === "string";
  return (
    <div class="label-cells">
      <Cell
        name={`Label of ${slide}`}
        value={label}
        choices={Object.keys(cohort.classes)}
        onSave={(text) => onCorrect({ slide, label: text })}
      />
      {hasEvent && (
        <Cell
          name={`Event of ${slide}`}
          value={event}
          choices={[]}
          onSave={(text) => onCorrect({ slide, label, event: text })}
        />
      )}
      {isCorrected(row) && mayWrite.value && (
        <IconButton
          icon={Undo2}
          label={`Restore the table’s label of ${slide}`}
          onClick={() => onCorrect({ slide, label: null, ...(hasEvent && { event: null }) })}
        />
      )}
      {isCorrected(row) && <span class="caption">was {row.table_label || "empty"}</span>}
    </div>
  );
}

interface CellProps {
  name: string;
  value: string;
  choices: string[];
  onSave: (text: string) => Promise<boolean>;
}

/** A menu where there are choices, and otherwise text. It is saved on leaving it, or with Enter. */
function Cell({ name, value, choices, onSave }: CellProps) {
  const [draft, setDraft] = useState<string>();
  const [isTyping, setTyping] = useState(false);
  useEffect(() => setDraft(undefined), [value]);
  const save = async (text: string) => {
    setTyping(false);
    setDraft(text.trim());
    if (!(await onSave(text))) setDraft(undefined);
  };
  const shown = draft ?? value;

  if (!mayWrite.value) return <span>{value}</span>;
  if (isTyping || choices.length === 0) {
    return (
      <input
        ref={(input) => void (isTyping && input?.focus())}
        type="text"
        aria-label={name}
        placeholder="Left out"
        maxLength={1000}
        value={shown}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onChange={(event) => save(event.currentTarget.value)}
        onBlur={() => setTyping(false)}
      />
    );
  }
  return (
    <select
      aria-label={name}
      value={shown}
      onChange={({ currentTarget: { value } }) => (value === ANOTHER ? setTyping(true) : save(value))}
    >
      {[...new Set([...choices, shown, ""])].map((choice) => (
        <option key={choice} value={choice}>
          {choice || "Left out"}
        </option>
      ))}
      <option value={ANOTHER}>Another class…</option>
    </select>
  );
}

function isCorrected({ table_label }: CohortSlide): boolean {
  return typeof table_label === "string";
}
