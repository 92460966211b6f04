/** A layer's colour scale, which the service defines. A position runs from 0 to 1 along the legend. */

import type { Layer } from "../api/results";
import { clamp } from "../geometry";

const PALETTE_SIZE = 1024;

export class Scale {
  private readonly start: number;
  private readonly span: number;
  private readonly isLog: boolean;

  constructor(private readonly layer: Layer) {
    this.isLog = layer.scale === "log";
    const values = layer.stops.map((stop) => this.straighten(stop.value));
    this.start = Math.min(...values);
    this.span = Math.max(...values) - this.start || 1;
  }

  position(value: number): number {
    return clamp((this.straighten(value) - this.start) / this.span, 0, 1);
  }

  value(position: number): number {
    const straight = this.start + position * this.span;
    return this.isLog ? Math.exp(straight) : straight;
  }

  /** The stops as CSS colours, each with its position. */
  colours(): { position: number; colour: string }[] {
    return this.layer.stops.map(({ value, color, alpha }) => ({
      position: this.position(value),
      colour:
        color +
        Math.round(alpha * 255)
          .toString(16)
          .padStart(2, "0"),
    }));
  }

  /** A function from a value to its pixel: four RGBA bytes read as one number. */
  pixels(): (value: number) => number {
    const palette = new Uint32Array(this.paintPalette().buffer);
    return (value) => palette[Math.round(this.position(value) * (PALETTE_SIZE - 1))] ?? 0;
  }

  private paintPalette(): Uint8ClampedArray<ArrayBuffer> {
    const stops = this.layer.stops.map(({ value, color, alpha }) => ({
      entry: Math.round(this.position(value) * (PALETTE_SIZE - 1)),
      rgba: [...[1, 3, 5].map((at) => Number.parseInt(color.slice(at, at + 2), 16)), alpha * 255],
    }));
    const palette = new Uint8ClampedArray(PALETTE_SIZE * 4);
    stops.forEach((from, index) => {
      const to = stops[index + 1] ?? from;
      for (let entry = from.entry; entry <= to.entry; entry++) {
        const share = (entry - from.entry) / (to.entry - from.entry || 1);
        const mixed = from.rgba.map((level, channel) => level + share * ((to.rgba[channel] ?? 0) - level));
        palette.set(mixed, entry * 4);
      }
    });
    return palette;
  }

  private straighten(value: number): number {
    return this.isLog ? Math.log(value) : value;
  }
}
