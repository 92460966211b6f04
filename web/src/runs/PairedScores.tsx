import type { PairedComparison } from "../api/cohorts";
import { count } from "../format";
import { METRICS, scoreText } from "./runs";

/** The paired test of two runs, and each way in which they are not alike. */
export function PairedScores({ paired }: { paired: PairedComparison }) {
  const { metric, first, second, difference, p, patients, notes } = paired;
  const signed = (value: number) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(3)}`;
  const scores = [first, second].map(
    ({ model, score, how }) => `${score ? scoreText(score.value) : "undefined"} for ${model} (${how})`,
  );
  return (
    <p class="paired">
      On the {count(patients, "patient")} that both runs held out, the {METRICS[metric]} is{" "}
      {scores.join(" and ")}.{" "}
      {difference &&
        p !== null &&
        `The difference is ${signed(difference.value)} (95% interval ${signed(difference.low)} to ` +
          `${signed(difference.high)}, ${p < 0.001 ? "p < 0.001" : `p = ${p.toPrecision(2)}`}). `}
      <strong>{notes.join(" ")}</strong>
    </p>
  );
}
