import type { StudySlide } from "../api/cohorts";
import { count } from "../format";

/** A true label and a call. A null call is "no call". */
export interface Cell {
  label: string;
  call: string | null;
}

export function isIn({ label, call }: Cell): (slide: StudySlide) => boolean {
  return (slide) => slide.label === label && slide.prediction === call;
}

export function cellTitle({ label, call }: Cell): string {
  return `True ${label}, ${call === null ? "no call" : `called ${call}`}`;
}

interface Props {
  slides: StudySlide[];
  chosen?: Cell;
  onOpen: (cell: Cell) => void;
}

export function ConfusionMatrix({ slides, chosen, onOpen }: Props) {
  const names = slides.flatMap(({ probabilities, label }) =>
    [...Object.keys(probabilities), label ?? []].flat(),
  );
  const classes = [...new Set(names)];
  const calls = slides.some(({ prediction }) => prediction === null) ? [...classes, null] : classes;
  const byLabel = Map.groupBy(slides, ({ label }) => label);

  return (
    <section class="card matrix" aria-label="Confusion matrix">
      <div class="card-title">
        <h2>Confusion matrix</h2>
      </div>
      <div class="cells">
        <table>
          <thead>
            <tr>
              <td />
              <th scope="colgroup" colSpan={calls.length} class="caption">
                Called
              </th>
            </tr>
            <tr>
              <th scope="col" class="caption">
                True
              </th>
              {calls.map((call) => (
                <th key={call} scope="col">
                  {call ?? "No call"}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {classes.map((label) => (
              <tr key={label}>
                <th scope="row">{label}</th>
                {calls.map((call) => {
                  const inRow = byLabel.get(label) ?? [];
                  const total = inRow.filter(isIn({ label, call })).length;
                  return (
                    <td key={call}>
                      <button
                        type="button"
                        class={call === label ? "right" : call === null ? "withheld" : "wrong"}
                        style={{ "--share": total / Math.max(1, inRow.length) }}
                        aria-label={`${cellTitle({ label, call })}: ${count(total, "slide")}`}
                        aria-current={chosen?.label === label && chosen.call === call}
                        disabled={total === 0}
                        onClick={() => onOpen({ label, call })}
                      >
                        {count(total)}
                      </button>
                    </td>
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="caption">
        A cell opens its slides. <kbd>J</kbd> and <kbd>K</kbd> step through them.
      </p>
    </section>
  );
}
