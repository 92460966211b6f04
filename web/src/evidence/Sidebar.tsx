import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { setParams } from "../address";
import { isActive, type Job, type JobRow, type Page } from "../api/catalog";
import type { ModelCard } from "../api/results";
import { useResource } from "../api/useResource";
import { dateTime } from "../format";
import { AnalyseDialog } from "../jobs/AnalyseDialog";
import { cancel } from "../jobs/actions";
import { JobState } from "../jobs/JobState";
import { mayWrite } from "../session/session";
import { announceError } from "../ui/Toast";
import { ModelDialog } from "./ModelDialog";
import { Provenance } from "./Provenance";
import { Verdict } from "./Verdict";
import "./evidence.css";

/** The result or the job's state, then `children`, then how the result was made. */
export function Sidebar({ job, children }: { job: Job; children?: ComponentChildren }) {
  const [dialog, setDialog] = useState<"model" | "again">();
  const card = useResource<ModelCard>(job.result ? `jobs/${job.id}/model` : null);
  const close = () => setDialog(undefined);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <aside class="sidebar" aria-label="Result" tabIndex={0}>
      {job.result ? (
        <Verdict result={job.result} />
      ) : (
        <section>
          <JobState job={job} />
        </section>
      )}
      {children}
      <section>
        <h2>Analysis</h2>
        <History job={job} />
        <Provenance job={job} card={card.data} />
        <div class="buttons">
          {job.result && (
            <button type="button" onClick={() => setDialog("model")}>
              Model card
            </button>
          )}
          {mayWrite.value && isActive(job) && (
            <button type="button" onClick={() => cancel(job).catch(announceError)}>
              Cancel
            </button>
          )}
          {mayWrite.value && !isActive(job) && (
            <button type="button" onClick={() => setDialog("again")}>
              Analyse again
            </button>
          )}
        </div>
      </section>
      {dialog === "model" && <ModelDialog model={card} onClose={close} />}
      {dialog === "again" && <AnalyseDialog job={job} onClose={close} />}
    </aside>
  );
}

/** A choice among the slide's analyses, if it has several. */
function History({ job }: { job: Job }) {
  const jobs = useResource<Page<JobRow>>(`jobs?slide_id=${job.slide_id}`, () => null).data?.items ?? [];
  // A held-out result belongs to its study, and is not among them.
  if (jobs.length < 2 || !jobs.some(({ id }) => id === job.id)) return null;
  return (
    <select
      aria-label="Analysis shown"
      value={job.id}
      onChange={(event) => setParams({ job: event.currentTarget.value, layer: null })}
    >
      {jobs.map(({ id, model, created_at, error }) => (
        <option key={id} value={id}>
          {model} · {dateTime(created_at)}
          {error && " · failed"}
        </option>
      ))}
    </select>
  );
}
