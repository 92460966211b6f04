import { Download } from "lucide-preact";
import { type Analysis, currentLayer } from "./analysis";

export function Downloads({ analysis }: { analysis: Analysis }) {
  const job = `jobs/${analysis.jobId}`;
  const layer = currentLayer(analysis);
  const files = [
    ["Picture of this layer", `PNG · ${layer.title}`, `${job}/maps/${encodeURIComponent(layer.name)}.png`],
    ["Table of tiles", "CSV · every tile’s numbers", `${job}/tiles.csv`],
    ["Tiles for QuPath", "GeoJSON · with measurements", `${job}/tiles.geojson`],
    ...(analysis.result.tile_scores
      ? [["Regions for QuPath", "GeoJSON · merged by class", `${job}/regions.geojson`]]
      : []),
    ["Result", "JSON · with its provenance", job],
  ];
  return (
    <>
      <button type="button" class="quiet" popovertarget="downloads">
        <Download /> Download
      </button>
      <nav id="downloads" class="menu" popover="auto" aria-label="Downloads">
        <a href={`${job}/report.html`} target="_blank" rel="noopener">
          Report <span class="muted">One page to print</span>
        </a>
        {files.map(([title, detail, href]) => (
          <a key={title} href={href} download="">
            {title} <span class="muted">{detail}</span>
          </a>
        ))}
      </nav>
    </>
  );
}
