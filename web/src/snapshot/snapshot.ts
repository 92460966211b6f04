/** The view as it is on screen, as one picture that says which slide and model it shows. */

import { type Layer, modelText, type Result } from "../api/results";
import { singleFigure } from "../evidence/Figures";
import { scopeSentences } from "../evidence/Scope";
import { percent } from "../format";
import { type Box, boxOf, corners } from "../geometry";
import { threshold } from "../layers/display";
import { describeThreshold, tickLabel } from "../layers/values";
import { Scale } from "../overlay/scale";
import { scaleBar } from "../stage/ScaleBar";
import { announce } from "../ui/Toast";
import { type Pane, shownPanes } from "./panes";

const MARGIN_PX = 12;
const LINE_PX = 18;
const RAMP_PX = 300;
const LONGEST_NAME_PART = 40;
const FONT = '"Inter Variable", sans-serif';
const [INK, GLASS] = ["#16222b", "#eef0f1"];

export function downloadView(slideName: string): void {
  const panes = shownPanes();
  if (!panes) {
    announce("The view has not loaded completely. Try again once the tissue is sharp.");
    return;
  }
  const results = [...new Set(panes.flatMap(({ result }) => result ?? []))];
  const models = new Set(results.map(({ provenance }) => provenance.model));
  const layers = new Set(panes.flatMap(({ layer }) => layer?.name ?? []));
  const parts = [
    slideName.replace(/(.)\.[^.]*$/, "$1"),
    ...models,
    ...(layers.size === 1 ? layers : []),
    "view",
  ];
  drawView(slideName, panes, results).toBlob((picture) => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(picture as Blob);
    link.download = `${parts.map((part) => part.slice(0, LONGEST_NAME_PART)).join("-")}.png`;
    link.click();
    URL.revokeObjectURL(link.href);
  });
}

function drawView(slideName: string, panes: Pane[], results: Result[]): HTMLCanvasElement {
  const boxes = arrange(panes);
  const { width, height } = boxOf(boxes.flatMap(corners));
  const layers = new Map(panes.flatMap(({ layer }) => (layer ? [[legendKey(layer), layer] as const] : [])));
  const draw = (sheet: Sheet) => {
    sheet.write(slideName, 650);
    for (const result of results) sheet.write(describeResult(result));
    const top = sheet.y + MARGIN_PX / 2;
    for (const [index, pane] of panes.entries()) {
      const box = boxes[index] as Box;
      drawPane(sheet.context, pane, { ...box, x: box.x + MARGIN_PX, y: box.y + top });
    }
    sheet.y = top + height + MARGIN_PX;
    for (const layer of layers.values()) drawLegend(sheet, layer);
    sheet.write("For research, not diagnosis.");
    return sheet;
  };
  // The first drawing only finds the height, which depends on how the text wraps.
  return draw(new Sheet(width, draw(new Sheet(width, 0)).y + MARGIN_PX)).context.canvas;
}

/** Put the panes in the rows and columns that they have on the screen, with nothing between them. */
function arrange(panes: Pane[]): Box[] {
  const rects = panes.map(({ canvases }) => canvases[0].getBoundingClientRect());
  const [width, height] = (["width", "height"] as const).map((side) =>
    Math.ceil(Math.max(...rects.map((rect) => rect[side]))),
  ) as [number, number];
  const before = (edge: "x" | "y", at: number) =>
    new Set(rects.map((rect) => Math.round(rect[edge])).filter((other) => other < Math.round(at))).size;
  return rects.map((rect) => ({
    x: before("x", rect.x) * (width + MARGIN_PX),
    y: before("y", rect.y) * (height + MARGIN_PX),
    width: rect.width,
    height: rect.height,
  }));
}

/** A white canvas that is filled from the top. */
class Sheet {
  readonly context = document.createElement("canvas").getContext("2d") as CanvasRenderingContext2D;
  y = MARGIN_PX;

  constructor(
    readonly width: number,
    height: number,
  ) {
    const { context } = this;
    context.canvas.width = Math.round((width + 2 * MARGIN_PX) * devicePixelRatio);
    context.canvas.height = Math.round(height * devicePixelRatio);
    context.fillStyle = "white";
    context.fillRect(0, 0, context.canvas.width, context.canvas.height);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.textBaseline = "top";
  }

  write(text: string, weight = 400): void {
    this.context.font = `${weight} 13px ${FONT}`;
    this.flow(text.split(" ").map((word) => ({ text: `${word} ` })));
  }

  /** Set pieces of text side by side, each perhaps after a swatch, and wrap where a line is full. */
  flow(pieces: { text: string; colour?: string }[]): void {
    const { context } = this;
    let x = 0;
    for (const { text, colour } of pieces) {
      const indent = colour ? LINE_PX : 0;
      const width = indent + context.measureText(text).width + indent;
      if (x > 0 && x + width > this.width) [x, this.y] = [0, this.y + LINE_PX];
      context.fillStyle = colour ?? "transparent";
      context.fillRect(MARGIN_PX + x, this.y, 13, 13);
      context.fillStyle = INK;
      context.fillText(text, MARGIN_PX + x + indent, this.y, this.width);
      x += width;
    }
    this.y += LINE_PX;
  }
}

function drawPane(context: CanvasRenderingContext2D, pane: Pane, { x, y, width, height }: Box): void {
  context.fillStyle = GLASS;
  context.fillRect(x, y, width, height);
  for (const canvas of pane.canvases) context.drawImage(canvas, x, y, width, height);
  context.font = `600 12px ${FONT}`;
  const label = (text: string, top: number, textWidth: number, labelHeight: number) => {
    context.fillStyle = "#fffffff0";
    context.fillRect(x + 6, top, textWidth + 12, labelHeight);
    context.fillStyle = INK;
    context.fillText(text, x + 12, top + 4, textWidth);
  };
  label(pane.title, y + 6, Math.min(context.measureText(pane.title).width, width - 24), 20);
  const mpp = pane.result?.slide.pixel_size?.x_um;
  if (!mpp || !pane.scale) return;
  const { text, widthPx } = scaleBar(mpp / pane.scale);
  label(text, y + height - 32, widthPx, 26);
  context.fillRect(x + 12, y + height - 13, widthPx, 3);
}

/** The branches' attention has one legend between them. */
function legendKey({ kind, title, stops }: Layer): string {
  return kind === "attention" ? kind : title + JSON.stringify(stops);
}

function drawLegend(sheet: Sheet, layer: Layer): void {
  const { context } = sheet;
  const colours = new Scale(layer).colours();
  const least = threshold(layer);
  const title = layer.kind === "attention" ? "Attention" : layer.title;
  sheet.write(least > 0 ? `${title}. ${describeThreshold(layer, least)}` : title, 650);
  context.font = `400 12px ${FONT}`;
  if (layer.scale === "categories") {
    sheet.flow(layer.stops.map(({ label }, index) => ({ text: label, colour: colours[index]?.colour })));
  } else {
    const ramp = context.createLinearGradient(MARGIN_PX, 0, MARGIN_PX + RAMP_PX, 0);
    for (const { position, colour } of colours) ramp.addColorStop(position, colour);
    context.fillStyle = ramp;
    context.fillRect(MARGIN_PX, sheet.y, RAMP_PX, 10);
    context.fillStyle = INK;
    for (const [index, stop] of layer.stops.entries()) {
      const [text, position] = [tickLabel(layer, stop), colours[index]?.position ?? 0];
      context.fillText(
        text,
        MARGIN_PX + position * (RAMP_PX - context.measureText(text).width),
        sheet.y + 14,
      );
    }
    sheet.y += 14 + LINE_PX;
  }
  const flaws = Object.values(layer.not_assessed).map(({ label, color }) => ({ text: label, colour: color }));
  if (flaws.length > 0) sheet.flow([{ text: "Not assessed, and striped:  " }, ...flaws]);
  sheet.write(layer.description);
}

function describeResult(result: Result): string {
  const { prediction, probabilities, no_call, warnings } = result;
  const chance = probabilities[prediction ?? ""];
  const figure = chance === undefined ? singleFigure(result) : percent(chance);
  const call = no_call
    ? "Do not rely on the maps here."
    : `${prediction}${figure === prediction ? "" : `, ${figure}`}.`;
  return [`Model ${modelText(result)}:`, ...(no_call ? [no_call.message] : []), call]
    .concat(
      scopeSentences(result),
      warnings.flatMap(({ code, message }) => (code === no_call?.code ? [] : message)),
    )
    .join(" ");
}
