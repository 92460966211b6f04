interface Props {
  prediction: string | null;
  /** Null if the model has none; undefined if the model is not known. */
  negativeClass: string | null | undefined;
}

export function CallBadge(props: Props) {
  if (props.prediction === null) return <span class="badge warning">No call</span>;
  return <span class={isFinding(props) ? "badge positive" : "badge outlined"}>{props.prediction}</span>;
}

export function isFinding({ prediction, negativeClass }: Props): boolean {
  return prediction !== null && negativeClass !== undefined && prediction !== negativeClass;
}
