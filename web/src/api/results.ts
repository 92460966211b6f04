/** What the service says of a finished analysis. */

import type { Box } from "../geometry";
import type { Branch, Notice, Result, Layer as ServedLayer } from "./types";

export type {
  Branch,
  FeatureMap,
  Lesion,
  Likeness,
  MatchElsewhere,
  ModelCard,
  Notice,
  PixelSize,
  Result,
  SimilarTiles,
  Stop,
} from "./types";

/** `query` asks for a layer that is computed on request. */
export type Layer = ServedLayer & { query?: string };

export type Outcome = Pick<Branch, "probabilities" | "value" | "risk">;
export type Probabilities = Outcome["probabilities"];

// These two are downloads, which the OpenAPI description does not spell out.

export interface TileData {
  count: number;
  width: number;
  height: number;
  x: number[];
  y: number[];
  /** By layer name, in the layer's unit. */
  values: Record<string, number[]>;
  /** By layer name, the tiles with the strongest values, ranked before those were rounded. */
  strongest: Record<string, number[]>;
  /** Not 0 for a tile that was not assessed: the value of its cause's stop. */
  flaws?: number[];
  /** By cause. These include the tiles that were left out. */
  not_assessed: Record<string, { x: number[]; y: number[] }>;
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

export function regionUrl(slideId: string, { x, y, width, height }: Box, sizePx: number): string {
  return `slides/${slideId}/region.jpg?x=${x}&y=${y}&width=${width}&height=${height}&size=${sizePx}`;
}

/** A no call's message, for where a heading has already said "No call". */
export function reasonOf(noCall: Notice): string {
  return noCall.message.replace(/^No call: (.)/, (_, first: string) => first.toUpperCase());
}

/** The model's name, and a pixel size that was typed, which tells two of its analyses apart. */
export function modelText({ provenance: { model, mpp, mpp_source } }: Result): string {
  return mpp_source === "user" ? `${model}, at ${mpp} µm/px` : model;
}

export function likeliest(probabilities: Probabilities): [name: string, probability: number] {
  return Object.entries(probabilities).reduce((best, entry) => (entry[1] > best[1] ? entry : best));
}
