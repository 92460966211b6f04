import { words } from "../format";

/** Options that these pages call by another name than the API does. */
const OPTION_NAMES = new Map(
  Object.entries({
    mpp: "the pixel size",
    name: "name",
    replace: "“Replace”",
    target: "“Target”",
    task: "“Task”",
    event: "“Event”",
    per: "“One sample is”",
    folds: "“Folds”",
    group_by: "“Keep together”",
    slide_column: "“Slide column”",
    patient_column: "“Patient column”",
    site_column: "“Site column”",
    split_column: "“Split column”",
    slide_table: "“Table of slides”",
    features: "“Features”",
    negative_class: "“Negative class”",
    encoder: "“Encoder”",
    tile_um: "“Tile size”",
    tile_px: "“Encoder input”",
    epochs: "“Epochs”",
  }),
);

/** A message from the service, which marks options and commands with backticks. */
export function Prose({ text }: { text: string }) {
  const parts = text.split("`");
  const marked = (part: string, index: number) => {
    const name = OPTION_NAMES.get(part);
    if (!name) return <code key={part}>{part}</code>;
    const startsSentence = /(^|\. )$/.test(parts[index - 1] ?? "");
    return startsSentence ? words(name) : name;
  };
  return <>{parts.map((part, index) => (index % 2 ? marked(part, index) : part))}</>;
}
