import type { Result } from "../api/results";
import { Callout } from "../ui/Callout";

const CHECKS = { focus: "focus", ink: "ink", unreadable: "damage", unfamiliar: "unfamiliar tissue" };

export function Scope({ result }: { result: Result }) {
  return (
    <>
      {scopeSentences(result).map((sentence) => (
        <Callout key={sentence} tone="note">
          {sentence}
        </Callout>
      ))}
    </>
  );
}

/** Says what the result cannot rule out, what was assessed, and if it was held out or had an outline. */
export function scopeSentences(result: Result): string[] {
  const { held_out, outline, assessment, prediction, negative_class, provenance } = result;
  const isNegative = prediction !== null && prediction === negative_class;
  return [
    result.cannot_rule_out,
    held_out &&
      `Held-out result, from ${held_out.fold === null ? "the test set" : `fold ${held_out.fold}`}. True label: ${held_out.label}.`,
    outline && `An outline limited the analysis to ${wholePercent(outline.tissue_share)} of the tissue.`,
    provenance.detect_tissue === false && "Tissue detection was off.",
    assessment &&
      (isNegative || assessment.assessed_share < 1) &&
      `Assessed: ${assessment.assessed_share ? wholePercent(assessment.assessed_share) : "none"} of the tissue.`,
    assessment?.not_checked.length &&
      `Tiles were not checked for ${assessment.not_checked.map((cause) => CHECKS[cause]).join(" or ")}.`,
  ].filter((sentence) => typeof sentence === "string");
}

/** Rounded down, so that 100% means all of it. */
function wholePercent(share: number): string {
  return `${Math.floor(100 * share + 1e-6) || "under 1"}%`;
}
