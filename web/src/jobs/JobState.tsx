import { mayNeedPixelSize, needsPixelSize, type JobState as State } from "../api/catalog";
import { count, words } from "../format";
import { mayWrite } from "../session/session";
import { Prose } from "../ui/Prose";
import { PixelSizeForm } from "./PixelSizeForm";
import "./jobs.css";

const NO_PIXEL_SIZE = "The file gives none that can be trusted.";

/** Where a job that has no result stands, and what it needs. */
export function JobState({ job }: { job: State }) {
  if (job.status === "running") return <Running progress={job.progress} />;
  const asks = "slide_id" in job && needsPixelSize(job);
  const offersForm = mayWrite.value && mayNeedPixelSize(job);
  const tone = asks || job.waiting ? "warning" : job.status === "failed" ? "error" : "";
  return (
    <div class="job-state">
      <span class={`badge ${tone}`}>{asks ? "Pixel size needed" : words(job.status)}</span>
      <p class="muted">
        <Prose text={asks && offersForm ? NO_PIXEL_SIZE : ((job.error ?? job.waiting)?.message ?? "")} />
      </p>
      {offersForm && <PixelSizeForm key={job.id} job={job} />}
    </div>
  );
}

function Running({ progress: { stage, done, total } }: { progress: State["progress"] }) {
  return (
    <div class="job-progress">
      <span>{words(stage)}</span>
      <span class="muted">{total > 1 && `${count(done)} of ${count(total)}`}</span>
      <progress aria-label="Progress" max={1} value={total > 0 ? done / total : 0} />
    </div>
  );
}
