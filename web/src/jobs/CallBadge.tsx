interface Props {
  prediction: string | null;
  negativeClass: string | null | undefined;
}

export function CallBadge({ prediction, negativeClass }: Props) {
  if (prediction === null) return <span class="badge warning">No call</span>;
  return <span class={prediction === negativeClass ? "badge outlined" : "badge positive"}>{prediction}</span>;
}
