import type { Probabilities } from "../api/results";
import { percent } from "../format";
import { Meter } from "../ui/Meter";

export function ProbabilityBars({ values, strong }: { values: Probabilities; strong: string | null }) {
  return (
    <ul class="probabilities">
      {Object.entries(values).map(([name, value]) => (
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
