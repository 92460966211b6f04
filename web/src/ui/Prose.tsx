/** Options that these pages call by another name than the API does. */
const OPTION_NAMES = new Map([["mpp", "the pixel size"]]);

/** A message from the service, which marks options and commands with backticks. */
export function Prose({ text }: { text: string }) {
  const marked = (part: string) => OPTION_NAMES.get(part) ?? <code key={part}>{part}</code>;
  return <>{text.split("`").map((part, index) => (index % 2 ? marked(part) : part))}</>;
}
