/** What the service says of a finished analysis. Only the fields that the page reads are listed. */

import type { Box } from "../geometry";

export interface Notice {
  code: string;
  message: string;
}

export type Probabilities = Record<string, number>;

export interface PixelSize {
  x_um: number;
}

export interface Outcome {
  probabilities: Probabilities;
  value?: number | null;
  risk?: number | null;
}

export interface Branch extends Outcome {
  number: number;
}

export interface Result extends Outcome {
  target?: string | null;
  outline?: { tissue_share: number } | null;
  held_out?: { fold: string | null; label: string } | null;
  prediction: string | null;
  no_call: Notice | null;
  heads: Record<string, Probabilities>;
  branches: Branch[];
  negative_class: string | null;
  tile_count: number;
  tile_scores: "probability" | "evidence" | null;
  areas: Record<string, { area_mm2: number; largest_focus_mm2: number }> | null;
  warnings: Notice[];
  slide: {
    format: string;
    bounds: Box;
    pixel_size: PixelSize;
  };
  seconds: { total: number };
  provenance: {
    model: string;
    mpp: number | null;
    mpp_source: "file" | "user";
    device: string;
    precision: string;
    version: string;
  };
}

export interface ModelCard {
  name: string;
  description: string;
  limitations: string[];
  task: "classes" | "number" | "survival";
  target: string | null;
  heads: Record<string, { title: string }>;
  classes: string[];
  negative_class: string | null;
  features: { encoder: { name: string }; tile_um?: number; tile_px: number };
  training_data: { description: string; slide_counts: Record<string, number> } | null;
  metrics: Record<string, number>;
  weights_sha256: string;
}

export interface Layer {
  name: string;
  title: string;
  kind: "probability" | "evidence" | "effect" | "label" | "attention" | "tiles";
  class_name: string | null;
  branch: number | null;
  unit: string;
  description: string;
  scale: "linear" | "log" | "categories";
  stops: { value: number; color: string; alpha: number; label: string }[];
}

export interface TileData {
  count: number;
  width: number;
  height: number;
  x: number[];
  y: number[];
  /** By layer name, in the layer's unit. */
  values: Record<string, number[]>;
  unreadable: { x: number[]; y: number[] };
}

type Ring = [x: number, y: number][];

export interface Regions {
  features: {
    geometry: { type: "Polygon"; coordinates: Ring[] } | { type: "MultiPolygon"; coordinates: Ring[][] };
    properties: {
      classification: { name: string };
      /** Evidence is not a probability, so it measures no area. */
      measurements: { Tiles: number; "Area mm²"?: number };
    };
  }[];
}

/** A no call's message, for where a heading has already said "No call". */
export function reasonOf(noCall: Notice): string {
  return noCall.message.replace(/^No call: (.)/, (_, first: string) => first.toUpperCase());
}

export function likeliest(probabilities: Probabilities): [name: string, probability: number] {
  return Object.entries(probabilities).reduce((best, entry) => (entry[1] > best[1] ? entry : best));
}
