import { setParams } from "../address";
import type { JobOptions, JobRow } from "../api/catalog";
import { change } from "../api/http";

/** The service keeps the model, pixel size and outline of the slide's newest job unless they are given. */
export async function analyse(slideId: string, options: JobOptions): Promise<void> {
  await change("POST", `slides/${slideId}/jobs`, options);
  showNewestJob();
}

export async function retry(job: JobRow): Promise<void> {
  await change("POST", `jobs/${job.id}/retry`);
  showNewestJob();
}

export async function cancel(job: JobRow): Promise<void> {
  await change("POST", `jobs/${job.id}/cancel`);
}

function showNewestJob(): void {
  setParams({ job: null, layer: null });
}
