import type { JobRow } from "../api/catalog";
import { JobState } from "./JobState";

/** How an analysis stands that is newer than the result on show. */
export function NewerJob({ job }: { job: JobRow }) {
  return (
    <div class="newer-job" role="status">
      <a href={`#/slides/${job.slide_id}?job=${job.id}`}>Newer analysis, by {job.model}</a>
      <JobState job={job} />
    </div>
  );
}
