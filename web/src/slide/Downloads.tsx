import { Download } from "lucide-preact";
import { modelText } from "../api/results";
import { threshold } from "../layers/display";
import { type ShownLayer, shownLayers } from "../layers/shown";
import { describeThreshold } from "../layers/values";
import type { Analysis } from "./analysis";

type File = [title: string, detail: string, href: string];

export function Downloads({ analysis }: { analysis: Analysis }) {
  const job = `jobs/${analysis.jobId}`;
  const { tile_scores, slide } = analysis.result;
  const files: (File | false | null)[] = [
    ...pictures(shownLayers.value),
    ["Table of tiles", "CSV · every tile’s numbers", `${job}/tiles.csv`],
    ["Tiles for QuPath", "GeoJSON · with measurements", `${job}/tiles.geojson`],
    tile_scores && ["Regions for QuPath", "GeoJSON · merged by class", `${job}/regions.geojson`],
    ...shownLayers.value.slice(0, 1).map(dicomMap),
    slide.format === "dicom" && [
      "DICOM segmentation",
      "Classes and tissue not assessed",
      `${job}/segmentation.dcm`,
    ],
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
        {files
          .filter((file) => !!file)
          .map(([title, detail, href]) => (
            <a key={href} href={href} download="">
              {title} <span class="muted">{detail}</span>
            </a>
          ))}
      </nav>
    </>
  );
}

/** Each layer on the screen, with its threshold. A view of several names each one. */
function pictures(shown: ShownLayer[]): File[] {
  return shown.flatMap(({ analysis: { jobId, result }, layer }): File[] => {
    const least = threshold(layer);
    const query = [layer.query, least > 0 && `threshold=${least}`].filter(Boolean).join("&");
    const file = `${encodeURIComponent(layer.name)}.png${query && `?${query}`}`;
    const [picture, bare] = [`jobs/${jobId}/maps/${file}`, `jobs/${jobId}/bare/${file}`];
    const cut = least > 0 ? ` · ${describeThreshold(layer, least)}` : "";
    if (shown.length > 1) return [[layer.title, `PNG · ${modelText(result)}${cut}`, picture]];
    return [
      ["Picture of this layer", `PNG · ${layer.title}${cut}`, picture],
      ["Bare picture for a paper", "PNG · up to 4,096 px, with no text", bare],
    ];
  });
}

/** Only a map of values that the result stores can be written as DICOM. */
function dicomMap({ analysis: { jobId, result }, layer }: ShownLayer): File | false {
  const href = `jobs/${jobId}/maps/${encodeURIComponent(layer.name)}.dcm`;
  const isStored = layer.scale !== "categories" && layer.kind !== "likeness";
  return result.slide.format === "dicom" && isStored && ["DICOM map of this layer", layer.title, href];
}
