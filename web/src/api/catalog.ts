/** What the service says of slides and jobs. */

import type { JobOptions as AnyOptions, JobRow, JobState, Page_SlideRow_, SlideRow } from "./types";

export type {
  Job,
  JobRow,
  JobState,
  Models,
  SignedIn as Caller,
  SlideCounts,
  SlideRow,
  Status,
  Summary,
} from "./types";

/** The page always chooses the model, the precision, the priority and whether to look for tissue. */
export type JobOptions = Pick<
  JobRow,
  "model" | "precision" | "priority" | "detect_tissue" | "quality_checks"
> &
  Pick<AnyOptions, "mpp">;

export type Page<Item> = Omit<Page_SlideRow_, "items"> & { items: Item[] };

export function isActive(job: JobState): boolean {
  return job.status === "queued" || job.status === "running";
}

/** The job that stands for a slide: its last result or, until it has one, its newest job. */
export function shownJob(slide: SlideRow): JobRow {
  return slide.result_job ?? slide.job;
}

/** Whether this is a slide's analysis that lacks only the pixel size. */
export function needsPixelSize(job: JobState): boolean {
  return job.error?.code === "mpp_unknown";
}

/** Whether this is a slide's analysis that failed, and that another pixel size might let succeed. */
export function mayNeedPixelSize(job: JobState): job is JobRow & { error: object } {
  if (!("slide_id" in job && job.error)) return false;
  return needsPixelSize(job) || job.error.code === "resolution_too_low" || (job as JobRow).mpp !== null;
}
