import type { Result } from "../api/results";
import { Callout } from "../ui/Callout";

/** Says so if the result was held out in a study, or limited by an outline. */
export function Scope({ result: { held_out, outline } }: { result: Result }) {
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
    </>
  );
}

/** Rounded down, so that 100% means all of it. */
function wholePercent(share: number): string {
  return `${Math.floor(100 * share + 1e-6) || "under 1"}%`;
}
