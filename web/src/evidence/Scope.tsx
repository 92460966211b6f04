import type { Result } from "../api/results";
import { Callout } from "../ui/Callout";

const CHECKS = { focus: "focus", ink: "ink", unreadable: "damage", unfamiliar: "unfamiliar tissue" };

/** Says how much of the tissue was assessed, and if the result was held out or limited by an outline. */
export function Scope({ result }: { result: Result }) {
  const { held_out, outline, assessment, prediction, negative_class, provenance } = result;
  const isNegative = prediction !== null && prediction === negative_class;
  return (
    <>
      {held_out && (
        <Callout tone="note">
          {`Held-out result, from ${held_out.fold === null ? "the test set" : `fold ${held_out.fold}`}. True label: ${held_out.label}.`}
        </Callout>
      )}
      {outline && (
        <Callout tone="note">
          {`An outline limited the analysis to ${wholePercent(outline.tissue_share)} of the tissue.`}
        </Callout>
      )}
      {provenance.detect_tissue === false && <Callout tone="note">Tissue detection was off.</Callout>}
      {assessment && (isNegative || assessment.assessed_share < 1) && (
        <Callout tone="note">
          {`Assessed: ${assessment.assessed_share ? wholePercent(assessment.assessed_share) : "none"} of the tissue.`}
        </Callout>
      )}
      {assessment && assessment.not_checked.length > 0 && (
        <Callout tone="note">
          {`Tiles were not checked for ${assessment.not_checked.map((cause) => CHECKS[cause]).join(" or ")}.`}
        </Callout>
      )}
    </>
  );
}

/** Rounded down, so that 100% means all of it. */
function wholePercent(share: number): string {
  return `${Math.floor(100 * share + 1e-6) || "under 1"}%`;
}
