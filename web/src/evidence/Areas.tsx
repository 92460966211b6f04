import { area, percent } from "../format";
import type { Analysis } from "../slide/analysis";
import { FigureTable } from "./FigureTable";

export function Areas({ analysis: { result } }: { analysis: Analysis }) {
  const columns = result.lesions ? ["Area"] : ["Area", "Largest focus"];
  const rows = Object.entries(result.areas ?? {}).map(([name, { area_mm2, largest_focus_mm2 }]) => {
    const hasFocus = name !== result.negative_class && area_mm2 > 0;
    return [name, area(area_mm2), hasFocus ? area(largest_focus_mm2) : "–"].slice(0, 1 + columns.length);
  });
  return <FigureTable title="Tiles labelled" columns={columns} rows={rows} />;
}

export function NotAssessed({ analysis: { result, layers } }: { analysis: Analysis }) {
  const rows = Object.entries(result.assessment?.not_assessed ?? {}).map(([cause, { area_mm2, share }]) => [
    layers[0].not_assessed[cause]?.label,
    area_mm2 ? area(area_mm2) : "–",
    share === 1 ? "100%" : percent(share),
  ]);
  return <FigureTable title="Not assessed" columns={["Area", "Of the tissue"]} rows={rows} />;
}
