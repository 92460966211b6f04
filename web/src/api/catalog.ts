/** What the service says of slides and jobs. */

import type { JobOptions as AnyOptions, JobRow, Page_SlideRow_ } from "./types";

export type {
  Caller,
  Job,
  JobRow,
  Models,
  SlideCounts,
  SlideRow,
  Status,
  Summary,
} from "./types";

/** The page always chooses the model, the precision, the priority and whether to look for tissue. */
export type JobOptions = Pick<JobRow, "model" | "precision" | "priority" | "detect_tissue"> &
  Pick<AnyOptions, "mpp">;

export type Page<Item> = Omit<Page_SlideRow_, "items"> & { items: Item[] };

export function isActive(job: JobRow): boolean {
  return job.status === "queued" || job.status === "running";
}

export function needsPixelSize(job: JobRow): boolean {
  return job.error?.code === "mpp_unknown";
}
