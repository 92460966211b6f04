import type { Layer, TileData } from "../api/results";
import { words } from "../format";
import type { Analysis } from "../slide/analysis";
import { describeValue } from "./values";

interface Props {
  analysis: Analysis;
  index?: number;
  current: Layer;
}

/** One tile's numbers. Its position is the one in tiles.csv, which counts from the slide's own origin. */
export function TileReadout({ analysis: { result, layers, tiles }, index, current }: Props) {
  if (!tiles) return <NoMapYet />;
  if (index === undefined) return null;
  const { bounds } = result.slide;
  const flaw = tiles.flaws?.[index];
  const shown = layers.filter(
    (layer) => !flaw && layer.name in tiles.values && (layer.branch === null || layer === current),
  );
  return (
    <section class="readout floating" aria-label="Tile">
      <p class="caption">
        Tile at {bounds.x + (tiles.x[index] ?? 0)}, {bounds.y + (tiles.y[index] ?? 0)}
      </p>
      {flaw ? <p class="current">{describeFlaw(current, flaw)}</p> : null}
      {shown.map((layer) => (
        <p key={layer.name} class={layer === current ? "current" : ""}>
          <span class="clipped">{rowName(layer)}</span>
          <span>{describeValue(layer, tiles.values[layer.name]?.[index] ?? 0)}</span>
        </p>
      ))}
    </section>
  );
}

/** One tile's value on one layer, for a small stage. */
export function ValueReadout({ tiles, index, layer }: { tiles?: TileData; index?: number; layer: Layer }) {
  if (!tiles) return <NoMapYet />;
  if (index === undefined) return null;
  const flaw = tiles.flaws?.[index];
  return (
    <p class="readout floating">
      {flaw ? describeFlaw(layer, flaw) : describeValue(layer, tiles.values[layer.name]?.[index] ?? 0)}
    </p>
  );
}

/** Says that the map is missing, or the tissue would look as if nothing had been found in it. */
export function NoMapYet() {
  return <p class="readout floating">The map has not loaded yet</p>;
}

function describeFlaw(layer: Layer, flaw: number): string {
  const cause = Object.values(layer.not_assessed).find(({ value }) => value === flaw);
  return cause ? `Not assessed: ${cause.label}` : "Glass";
}

function rowName({ kind, class_name, unit, title }: Layer): string {
  if (class_name !== null) return `${words(unit)} of ${class_name}`;
  return ["label", "likeness", "leading_branch"].includes(kind) ? words(kind) : title;
}
