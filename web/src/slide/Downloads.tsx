import { Download } from "lucide-preact";
import type { Layer } from "../api/results";
import { type Analysis, currentLayer } from "./analysis";

export function Downloads({ analysis }: { analysis: Analysis }) {
  const job = `jobs/${analysis.jobId}`;
  const layer = currentLayer(analysis);
  const picture = `${encodeURIComponent(layer.name)}.png`;
  const files = [
    ["Picture of this layer", `PNG · ${layer.title}`, `${job}/maps/${picture}`],
    ["Bare picture for a paper", "PNG · up to 4,096 px, with no text", `${job}/bare/${picture}`],
    ["Table of tiles", "CSV · every tile’s numbers", `${job}/tiles.csv`],
    ["Tiles for QuPath", "GeoJSON · with measurements", `${job}/tiles.geojson`],
    ...(analysis.result.tile_scores
      ? [["Regions for QuPath", "GeoJSON · merged by class", `${job}/regions.geojson`]]
      : []),
    ...(analysis.result.slide.format === "dicom" ? dicomFiles(job, layer) : []),
    ["Result", "JSON · with its provenance", `${job}/result.json`],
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

function dicomFiles(job: string, layer: Layer): string[][] {
  const segmentation = ["DICOM segmentation", "Classes and tissue not assessed", `${job}/segmentation.dcm`];
  const map = [
    "DICOM map of this layer",
    "Parametric map · on the slide",
    `${job}/maps/${encodeURIComponent(layer.name)}.dcm`,
  ];
  return layer.scale === "categories" ? [segmentation] : [map, segmentation];
}
