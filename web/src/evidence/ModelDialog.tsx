import type { ModelCard } from "../api/results";
import type { Resource } from "../api/useResource";
import { count, significant, words } from "../format";
import { Callout } from "../ui/Callout";
import { Dialog } from "../ui/Dialog";
import { Facts } from "../ui/Facts";
import { Loading } from "../ui/Placeholder";

/** The card of a job's model as it stood then. */
export function ModelDialog({ model, onClose }: { model: Resource<ModelCard>; onClose: () => void }) {
  const { data: card, error } = model;
  return (
    <Dialog title={card?.name ?? "Model"} onClose={onClose}>
      {error && <Callout tone="error">{error.message}</Callout>}
      {card ? <Card card={card} /> : !error && <Loading what="the model’s card" />}
    </Dialog>
  );
}

function Card({ card }: { card: ModelCard }) {
  const { encoder, tile_um, tile_px } = card.features;
  const slideCounts = Object.entries(card.training_data?.slide_counts ?? {});
  const heads = Object.values(card.heads).map(({ title }) => title);
  const metrics = Object.entries(card.metrics);
  return (
    <div class="model-card">
      <p>{card.description}</p>
      {card.doubts.map(({ message }) => (
        <Callout key={message} tone="warning">
          {message}
        </Callout>
      ))}
      <h3>Limits</h3>
      {card.limitations.length === 0 && <p>The model states none.</p>}
      <ul>
        {card.limitations.map((limitation) => (
          <li key={limitation}>{limitation}</li>
        ))}
      </ul>
      <h3>Trained on</h3>
      <p>{card.training_data?.description ?? "The model does not say."}</p>
      <Facts rows={slideCounts.map(([name, slides]) => [name, count(slides, "slide")])} />
      <h3>Measured</h3>
      {metrics.length === 0 && <p>The card records no figures.</p>}
      <Facts
        rows={metrics.map(([name, value]) => [words(name).replace(/\bauc\b/i, "AUC"), significant(value)])}
      />
      <h3>Details</h3>
      <Facts
        rows={[
          card.classes.length > 0
            ? ["Classes", card.classes.join(", ")]
            : [card.task === "number" ? "Estimates" : "Survival", card.target ?? "Not recorded"],
          ...thresholdRows(card),
          ["Heads", heads.join(", ")],
          ["Tiles", tile_um ? `${significant(tile_um, 5)} µm, read at ${tile_px} px` : "Size not known"],
          ["Encoder", encoder.name],
          ["Weights", card.weights_sha256.slice(0, 16)],
        ]}
      />
    </div>
  );
}

function thresholdRows({ operating_point: point }: ModelCard): [string, string][] {
  if (!point) return [];
  const rule = `${point.negative} only where its probability is over ${significant(1 - point.threshold, 4)}`;
  return [["Threshold", `${rule}, chosen for ${significant(100 * point.sensitivity)}% sensitivity`]];
}
