import { useMemo } from "preact/hooks";
import { param, setParams } from "../address";
import { isActive, type Job, type JobRow, type Page } from "../api/catalog";
import type { Layer, Regions, Result, TileData } from "../api/results";
import { type Resource, useResource } from "../api/useResource";
import { dateTime } from "../format";
import { parsePoints } from "../geometry";

const JOBS_REFRESH_MS = 2000;

/** A job that has succeeded. Its tiles, which may be many, arrive after the slide is on the screen. */
export interface Analysis {
  jobId: string;
  slideId: string;
  result: Result;
  layers: [Layer, ...Layer[]];
  tiles?: TileData;
  /** Fetched only while the address asks for a region: a speckled map's are slow to trace. */
  regions?: Regions;
}

export function useAnalysis(job: Job | undefined): Resource<Analysis> {
  const url = job?.result && `jobs/${job.id}`;
  const layers = useResource<Analysis["layers"]>(url ? `${url}/layers` : null);
  const tiles = useResource<TileData>(url && layers.data ? `${url}/tiles.json` : null);
  const asksForRegion =
    param("gallery") === "regions" || param("region") || parsePoints(param("like")).length === 2;
  const regions = useResource<Regions>(
    url && asksForRegion && !job?.result?.lesions ? `${url}/regions.geojson` : null,
  );
  const data = useMemo(() => {
    if (!job?.result || !layers.data) return undefined;
    return {
      jobId: job.id,
      slideId: job.slide_id,
      result: job.result,
      layers: layers.data,
      tiles: tiles.data,
      regions: regions.data,
    };
  }, [job, layers.data, tiles.data, regions.data]);
  return { data, error: layers.error ?? tiles.error ?? regions.error };
}

/** The analysis with one more layer, which the service computed on request. */
export function useExtraLayer(
  analysis: Analysis,
  layer?: Layer | null,
  values?: (number | null)[] | null,
): Analysis {
  return useMemo(() => {
    const { layers, tiles } = analysis;
    if (!tiles || !layer || !values) return analysis;
    const column = values.map((value) => value ?? 0); // `flaws` marks the tiles that have none
    return {
      ...analysis,
      layers: [...layers, layer],
      tiles: { ...tiles, values: { ...tiles.values, [layer.name]: column } },
    };
  }, [analysis, layer, values]);
}

/** The layer of this name, which by default is the address's, or else the one that the service puts first. */
export function currentLayer(
  { layers }: Analysis,
  wanted: string | null | undefined = param("layer"),
): Layer {
  return layers.find(({ name }) => name === wanted) ?? layers[0];
}

/** A result that has no figures still names its classes in its maps. */
export function classesOf(analysis?: Analysis): string[] {
  const mapped = analysis?.result.maps?.flatMap(({ class_name }) => class_name ?? []) ?? [];
  return [...new Set([...Object.keys(analysis?.result.probabilities ?? {}), ...mapped])];
}

/** The slide's own analyses, newest first. A held-out result belongs to its study, and is not among them. */
export function useSlideJobs(slideId: string): JobRow[] | undefined {
  const refreshMs = ({ items }: Page<JobRow>) => (items.some(isActive) ? JOBS_REFRESH_MS : null);
  return useResource(`jobs?slide_id=${slideId}`, refreshMs).data?.items;
}

/** Show another of the slide's analyses, without the choices that belonged to this one. */
export function showJob(job: string): void {
  setParams({ job, layer: null, with: null, region: null, lit: null });
}

/** What tells an analysis from the slide's others. */
export function describeJob(job: JobRow): string {
  const { model, mpp, precision, detect_tissue, quality_checks, created_at, status } = job;
  return [
    model,
    mpp && `${mpp} µm/px`,
    precision === "fast" && precision,
    !detect_tissue && "no tissue detection",
    !quality_checks && "no focus and ink checks",
    dateTime(created_at, "medium"),
    status !== "succeeded" && status,
  ]
    .filter(Boolean)
    .join(" · ");
}
