import { modelText, type Result, reasonOf } from "../api/results";
import { percent } from "../format";
import { CallBadge } from "../jobs/CallBadge";
import { WarningTags } from "../jobs/WarningTags";
import { Scope } from "./Scope";
import { callCaption } from "./Verdict";

/** The call and its cautions in one line, for a view that has no sidebar. */
export function CallLine({ result }: { result: Result }) {
  const { prediction, probabilities, no_call, warnings } = result;
  const chance = prediction === null ? undefined : probabilities[prediction];
  return (
    <div class="call-line">
      <span class="caption">{callCaption(result)}</span>
      <CallBadge
        prediction={prediction}
        negativeClass={result.negative_class}
        value={result.value}
        risk={result.risk}
      />
      {chance !== undefined && <strong class="figure">{percent(chance)}</strong>}
      <span class="caption">Model: {modelText(result)}</span>
      {no_call && <p>{reasonOf(no_call)} Do not rely on the numbers and maps here.</p>}
      <WarningTags warnings={warnings.filter(({ code }) => code !== no_call?.code)} />
      <Scope result={result} />
    </div>
  );
}
