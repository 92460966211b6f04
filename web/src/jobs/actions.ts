import { param } from "../address";
import type { JobOptions, JobRow, JobState } from "../api/catalog";
import { change } from "../api/http";
import { showJob } from "../slide/analysis";

export function optionsOf(job: JobRow): Required<JobOptions> {
  const { model, precision, priority, detect_tissue, quality_checks, mpp } = job;
  return { model, precision, priority, detect_tissue, quality_checks, mpp };
}

/** Always give `mpp`, or null for the file's own. If it is left out, the service takes the newest job's. */
export async function analyse(slideId: string, options: Required<JobOptions>): Promise<void> {
  const accepted = await change<{ job_id: string }>("POST", `slides/${slideId}/jobs`, options);
  if (param("job")) showJob(accepted.job_id); // a slide's page moves on to the new job
}

export async function retry(job: JobState): Promise<{ job_id: string }> {
  return change("POST", `jobs/${job.id}/retry`);
}

export async function cancel(job: JobState): Promise<void> {
  await change("POST", `jobs/${job.id}/cancel`);
}
