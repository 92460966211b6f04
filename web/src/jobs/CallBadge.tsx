import type { Outcome } from "../api/results";

interface Props extends Pick<Outcome, "value" | "risk"> {
  prediction: string | null;
  /** Null if the model has none; undefined if the model is not known. */
  negativeClass: string | null | undefined;
}

export function CallBadge(props: Props) {
  if (props.prediction === null) return <span class="badge warning">No call</span>;
  return <span class={isFinding(props) ? "badge positive" : "badge outlined"}>{props.prediction}</span>;
}

/** A class but the negative one, or a risk above the median. A number is neither good nor bad. */
export function isFinding({ prediction, negativeClass, value, risk }: Props): boolean {
  if (prediction === null || typeof value === "number") return false;
  return typeof risk === "number" ? risk > 0 : negativeClass !== undefined && prediction !== negativeClass;
}
