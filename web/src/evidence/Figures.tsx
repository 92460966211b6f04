import type { Outcome } from "../api/results";
import { hazardRatio, percent, significant } from "../format";
import { Meter } from "../ui/Meter";

/** What a model or a branch says: a bar for each class, or its one number. */
export function Figures({ outcome, strong }: { outcome: Outcome; strong: string | null }) {
  const figure = singleFigure(outcome);
  if (figure) return <p class="figure">{figure}</p>;
  return (
    <ul class="probabilities">
      {Object.entries(outcome.probabilities).map(([name, value]) => (
        <li key={name} class={name === strong ? "strong" : ""}>
          <span class="clipped" title={name}>
            {name}
          </span>
          <Meter share={value} strong={name === strong} />
          <span>{percent(value)}</span>
        </li>
      ))}
    </ul>
  );
}

/** A number or a risk in words. Undefined for classes. */
export function singleFigure({ value, risk }: Pick<Outcome, "value" | "risk">): string | undefined {
  if (typeof value === "number") return significant(value, 4);
  return typeof risk === "number" ? `${hazardRatio(risk)} the median hazard` : undefined;
}
