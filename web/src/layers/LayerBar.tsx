import { setParams } from "../address";
import type { Layer } from "../api/results";
import { Choice } from "../ui/Choice";
import { useKeys } from "../ui/useKeys";
import { ATTENTION_NOTE } from "./values";
import "./layers.css";

const GROUPS: [title: string, kinds: Layer["kind"][]][] = [
  ["Tile probability", ["probability"]],
  ["Tile evidence", ["evidence"]],
  ["Attention by branch", ["attention"]],
  ["Tiles", ["label", "tiles"]],
];

export function LayerBar({ layers, current }: { layers: Layer[]; current: Layer }) {
  const groups = GROUPS.map(([title, kinds]) => ({
    title,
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
            text: shortName(layer),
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

function shortName({ kind, class_name, branch }: Layer): string {
  if (kind === "attention") return String(branch ?? "Mean");
  return class_name ?? (kind === "label" ? "Labels" : "Analysed");
}
