import { TriangleAlert } from "lucide-preact";
import { type Result, reasonOf } from "../api/results";
import { Callout } from "../ui/Callout";
import { Prose } from "../ui/Prose";
import { ProbabilityBars } from "./ProbabilityBars";

export function Verdict({ result }: { result: Result }) {
  const { prediction, no_call, probabilities, warnings } = result;
  return (
    <section>
      {no_call ? (
        <div class="no-call" role="status">
          <h2>
            <TriangleAlert /> No call
          </h2>
          <p>
            <Prose text={reasonOf(no_call)} />
          </p>
        </div>
      ) : (
        <h2 class="call">
          <span class="caption">The model’s call </span>
          {prediction}
        </h2>
      )}
      {no_call && <p class="caption">Do not rely on the numbers and maps here.</p>}
      <ProbabilityBars values={probabilities} strong={prediction} />
      {warnings
        .filter(({ code }) => code !== no_call?.code)
        .map(({ message }) => (
          <Callout key={message} tone="warning">
            {message}
          </Callout>
        ))}
    </section>
  );
}
