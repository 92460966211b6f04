import type { Layer } from "../api/results";
import { percent, significant } from "../format";

export const ATTENTION_NOTE =
  "Attention shows where the model looked, within this slide only; unlike tile probability, it is not evidence of disease.";

/** A tile's value on a layer, in words and in the layer's unit. */
export function describeValue(layer: Layer, value: number): string {
  if (layer.scale === "categories") return layer.stops[value]?.label ?? "";
  // A bare "20×" would read as a magnification.
  if (layer.kind === "attention") return `${value < 0.1 ? "<0.1" : significant(value, 2)}× even`;
  if (layer.kind === "effect") return `${value < 0 ? "" : "+"}${value.toFixed(2)} SD`;
  return layer.kind === "probability" ? percent(value) : value.toFixed(2);
}
