import { useMemo } from "preact/hooks";
import { param } from "../address";
import { isActive, type Job, type JobRow, type Page } from "../api/catalog";
import type { Layer, Result, TileData } from "../api/results";
import { type Resource, useResource } from "../api/useResource";
import { dateTime } from "../format";

const JOBS_REFRESH_MS = 2000;

/** A job that has succeeded. Its tiles, which may be many, arrive after the slide is on the screen. */
export interface Analysis {
  jobId: string;
  slideId: string;
  result: Result;
  layers: [Layer, ...Layer[]];
  tiles?: TileData;
}

export function useAnalysis(job: Job | undefined): Resource<Analysis> {
  const url = job?.result && `jobs/${job.id}`;
  const layers = useResource<Analysis["layers"]>(url ? `${url}/layers` : null);
  const tiles = useResource<TileData>(url && layers.data ? `${url}/tiles.json` : null);
  const data = useMemo(() => {
    if (!job?.result || !layers.data) return undefined;
    return {
      jobId: job.id,
      slideId: job.slide_id,
      result: job.result,
      layers: layers.data,
      tiles: tiles.data,
    };
  }, [job, layers.data, tiles.data]);
  return { data, error: layers.error ?? tiles.error };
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

/** The slide's own analyses, newest first. A held-out result belongs to its study, and is not among them. */
export function useSlideJobs(slideId: string): JobRow[] | undefined {
  const refreshMs = ({ items }: Page<JobRow>) => (items.some(isActive) ? JOBS_REFRESH_MS : null);
  return useResource(`jobs?slide_id=${slideId}`, refreshMs).data?.items;
}

/** What tells an analysis from the slide's others. */
export function describeJob({ model, created_at, status }: JobRow): string {
  return `${model} · ${dateTime(created_at)}${status === "succeeded" ? "" : ` · ${status}`}`;
}
