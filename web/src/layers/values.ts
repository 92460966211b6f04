import type { Layer, Stop } from "../api/results";
import { percent, significant } from "../format";

/** A tile's value on a layer, in words and in the layer's unit. */
export function describeValue(layer: Layer, value: number): string {
  if (layer.scale === "categories") return layer.stops[value]?.label ?? "";
  // A bare "20×" would read as a magnification.
  if (layer.kind === "attention") return `${value < 0.1 ? "<0.1" : significant(value, 2)}× even`;
  if (layer.kind === "effect") return `${value < 0 ? "" : "+"}${value.toFixed(2)} SD`;
  return layer.kind === "probability" ? percent(value) : value.toFixed(2);
}

export function describeThreshold(layer: Layer, least: number): string {
  return least > 0 ? `From ${describeValue(layer, least).replace(/^\+/, "±")}` : "No threshold";
}

export function tickLabel({ kind }: Layer, { value, label }: Stop): string {
  return kind === "probability" ? `${value * 100}%` : label;
}
