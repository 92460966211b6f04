import type { Layer } from "../api/results";
import { words } from "../format";
import type { Analysis } from "../slide/analysis";
import { describeValue } from "./values";

interface Props {
  analysis: Analysis;
  index: number;
  current: Layer;
}

/** One tile's numbers. Its position is the one in tiles.csv, which counts from the slide's own origin. */
export function TileReadout({ analysis: { result, layers, tiles }, index, current }: Props) {
  if (!tiles) return null;
  const { bounds } = result.slide;
  const flaw = tiles.flaws?.[index];
  const cause = Object.values(current.not_assessed).find(({ value }) => value === flaw);
  const shown = layers.filter(
    (layer) => !flaw && layer.name in tiles.values && (layer.branch === null || layer === current),
  );
  return (
    <section class="readout floating" aria-label="Tile">
      <p class="caption">
        Tile at {bounds.x + (tiles.x[index] ?? 0)}, {bounds.y + (tiles.y[index] ?? 0)}
      </p>
      {flaw ? <p class="current">{cause ? `Not assessed: ${cause.label}` : "Glass"}</p> : null}
      {shown.map((layer) => (
        <p key={layer.name} class={layer === current ? "current" : ""}>
          <span class="clipped">{rowName(layer)}</span>
          <span>{describeValue(layer, tiles.values[layer.name]?.[index] ?? 0)}</span>
        </p>
      ))}
    </section>
  );
}

function rowName({ kind, class_name, unit, title }: Layer): string {
  if (class_name !== null) return `${words(unit)} of ${class_name}`;
  return kind === "label" ? "Label" : title;
}
