import { CircleAlert } from "lucide-preact";
import type { ComponentChildren } from "preact";
import type { Cohort } from "../api/cohorts";
import type { Notice } from "../api/results";
import { count } from "../format";
import { Prose } from "../ui/Prose";

const MOST_NAMED = 5;

/** All that stands in the way of training. */
export function problemsOf({ problems, training_problems }: Cohort): Notice[] {
  return [...problems, ...training_problems];
}

/** Every problem of a table. Rows with the same problem share a line. */
export function ProblemList({ problems, children }: { problems: Notice[]; children?: ComponentChildren }) {
  if (problems.length === 0) return null;
  const byMessage = Map.groupBy(problems, ({ message }) => message);
  return (
    <section class="problems" aria-label="Problems">
      <h2>
        <CircleAlert /> {count(problems.length, "problem")} to put right first
      </h2>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <ul tabIndex={0}>
        {[...byMessage].map(([message, alike]) => {
          const rows = alike.flatMap(({ subject }) => subject?.row ?? []);
          const slides = [...new Set(alike.flatMap(({ subject }) => subject?.slide ?? []))];
          return (
            <li key={message}>
              <strong>
                {rows.length ? `${rows.length > 1 ? "Rows" : "Row"} ${ranges(rows)}` : "The table"}
              </strong>
              <p>
                {slides.length > 0 &&
                  `${slides.slice(0, MOST_NAMED).join(", ")}${slides.length > MOST_NAMED ? "…" : ""}: `}
                <Prose text={message} />
              </p>
            </li>
          );
        })}
      </ul>
      {children}
    </section>
  );
}

/** 2, 3, 4 and 9 as "2–4, 9". */
function ranges(rows: number[]): string {
  const all = new Set(rows.toSorted((a, b) => a - b));
  const starts = [...all].filter((row) => !all.has(row - 1));
  const ends = [...all].filter((row) => !all.has(row + 1));
  return starts.map((start, index) => (start === ends[index] ? start : `${start}–${ends[index]}`)).join(", ");
}
