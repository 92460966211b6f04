import { setParams } from "../address";
import type { Layer } from "../api/results";
import { words } from "../format";
import { Choice } from "../ui/Choice";
import { useKeys } from "../ui/useKeys";
import "./layers.css";

const ATTENTION_NOTE =
  "Attention shows where the model looked, within this slide only; unlike tile probability, it is not evidence of disease.";

const GROUPS: [title: string, kinds: Layer["kind"][]][] = [
  ["Tile probability", ["probability"]],
  ["Tile evidence", ["evidence"]],
  ["Tile effect", ["effect"]],
  ["Attention", ["attention"]],
  ["Tiles", ["leading_branch", "label", "tiles", "likeness"]],
];

export function LayerBar({ layers, current }: { layers: Layer[]; current: Layer }) {
  const hasBranches = layers.some(({ branch }) => branch !== null);
  const groups = GROUPS.map(([title, kinds]) => ({
    title: hasBranches && kinds.includes("attention") ? `${title} by branch` : title,
    members: layers.filter(({ kind }) => kinds.includes(kind)),
  })).filter(({ members }) => members.length > 0);

  const ordered = groups.flatMap(({ members }) => members);
  const step = (by: number) => {
    setParams({ layer: ordered.at((ordered.indexOf(current) + by) % ordered.length)?.name ?? null });
  };
  useKeys({ l: () => step(1), L: () => step(-1) });

  return (
    <section class="layer-bar" aria-label="Layers">
      {groups.map(({ title, members }) => (
        <Choice
          key={title}
          label={title}
          showLabel
          options={members.map((layer) => ({
            value: layer.name,
            text: shortName(layer, members),
            title: layer.title,
          }))}
          value={current.name}
          onChange={(layer) => setParams({ layer })}
        />
      ))}
      {layers.some(({ kind }) => kind === "attention") && <p class="muted">{ATTENTION_NOTE}</p>}
    </section>
  );
}

/** What tells a layer from the others of its group, or else its whole title. */
function shortName(layer: Layer, group: Layer[]): string {
  const { kind, class_name, branch, title } = layer;
  const alike = group.filter(
    (other) => other.kind === kind && other.class_name === class_name && other.branch === branch,
  );
  if (alike.length > 1) return title;
  if (branch !== null) return String(branch);
  if (kind === "attention") return group.length > 1 ? "Mean" : "Attention";
  return class_name ?? (kind === "tiles" ? "Analysed" : kind === "label" ? "Labels" : words(kind));
}
