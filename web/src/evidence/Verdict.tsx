import { TriangleAlert } from "lucide-preact";
import type { Result } from "../api/results";
import { words } from "../format";
import { Callout } from "../ui/Callout";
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
          <p>{no_call.message}</p>
        </div>
      ) : (
        <h2 class="call">
          <span class="caption">The model’s call </span>
          {prediction}
        </h2>
      )}
      {no_call && <p class="caption">Slide probabilities, not to be relied on</p>}
      <ProbabilityBars values={probabilities} strong={prediction} />
      {warnings
        .filter(({ code }) => code !== no_call?.code)
        .map(({ code, message }) => (
          <Callout key={message} tone="warning" title={words(code)}>
            {message}
          </Callout>
        ))}
    </section>
  );
}
