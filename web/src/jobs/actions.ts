import { param, setParams } from "../address";
import type { JobOptions, JobState } from "../api/catalog";
import { change } from "../api/http";

/** The service keeps the pixel size and outline of the slide's newest job unless they are given. */
export async function analyse(slideId: string, options: JobOptions): Promise<void> {
  const accepted = await change<{ job_id: string }>("POST", `slides/${slideId}/jobs`, options);
  if (param("job")) setParams({ job: accepted.job_id, layer: null }); // a slide's page moves on to the new job
}

export async function retry(job: JobState): Promise<{ job_id: string }> {
  return change("POST", `jobs/${job.id}/retry`);
}

export async function cancel(job: JobState): Promise<void> {
  await change("POST", `jobs/${job.id}/cancel`);
}
