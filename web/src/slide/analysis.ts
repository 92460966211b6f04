import { useMemo } from "preact/hooks";
import { param } from "../address";
import type { Job } from "../api/catalog";
import type { Layer, Result, TileData } from "../api/results";
import { type Resource, useResource } from "../api/useResource";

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

/** The layer that the address names, or the one that the service puts first. */
export function currentLayer({ layers }: Analysis): Layer {
  return layers.find(({ name }) => name === param("layer")) ?? layers[0];
}
