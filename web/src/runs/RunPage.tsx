import { Download, FileText, ListChecks } from "lucide-preact";
import { useState } from "preact/hooks";
import { isActive } from "../api/catalog";
import type { Cohort, Study, StudySummary } from "../api/cohorts";
import { useResource } from "../api/useResource";
import { ProblemList } from "../cohorts/ProblemList";
import { dateTime } from "../format";
import { mayWrite } from "../session/session";
import { Callout } from "../ui/Callout";
import { Loading } from "../ui/Placeholder";
import { RunSlides } from "./RunSlides";
import { RunState } from "./RunTable";
import { kindTitle, modelOf, settingsOf } from "./runs";
import { StudyDialog } from "./StartDialog";

const PROGRESS_REFRESH_MS = 1000;

export function RunPage({ runId, cohort, runs }: { runId: string; cohort: Cohort; runs: Study[] }) {
  const { data: run, error } = useResource<Study>(`jobs/${runId}`, (job) =>
    isActive(job) ? PROGRESS_REFRESH_MS : null,
  );
  if (!run) return error ? <Callout tone="error">{error.message}</Callout> : <Loading what="the run" />;
  if (run.cohort_id !== cohort.id) return <Callout tone="error">This cohort has no such run.</Callout>;

  const { summary } = run;
  return (
    <>
      <div class="page-title">
        <div>
          <a href={`#/cohorts/${cohort.id}`}>{cohort.name}</a>
          <h1>
            {modelOf(run)} <span class="muted">{kindTitle(run)}</span>
          </h1>
          <p class="muted">{[dateTime(run.created_at), settingsOf(run)].filter(Boolean).join(" · ")}</p>
        </div>
        {summary && <Links run={run} summary={summary} />}
      </div>
      {summary ? (
        <>
          {run.revision < cohort.revision && (
            <Callout tone="note">
              The cohort’s labels or options have changed since. This run shows those that it used.
            </Callout>
          )}
          {summary.findings.map(({ message }) => (
            <Callout key={message} tone="warning">
              {message}
            </Callout>
          ))}
          {/* An analysis may cover the model's own training slides, so it is never set beside held-out answers. */}
          <RunSlides
            run={run}
            others={runs.filter((it) => it.id !== run.id && it.summary?.has_report === summary.has_report)}
          />
        </>
      ) : (
        <>
          <section class="card run-progress">
            <RunState run={run} />
            {isActive(run) && <p class="muted">The run goes on if you leave this page.</p>}
            {mayWrite.value &&
              run.kind === "train" &&
              !cohort.features &&
              run.error?.code === "encoder_unavailable" && (
                <BuiltInOffer cohort={cohort} runs={[run, ...runs]} />
              )}
          </section>
          <ProblemList problems={run.problems} />
        </>
      )}
    </>
  );
}

function Links({ run, summary }: { run: Study; summary: StudySummary }) {
  return (
    <div class="run-links">
      {summary.has_report && (
        <a class="button primary" href={`jobs/${run.id}/report.html`} target="_blank" rel="noopener">
          <FileText /> Full report
        </a>
      )}
      {run.kind === "train" && !!run.options.negative_class && (
        <a class="button" href={`#/cohorts/${run.cohort_id}/review?study=${run.id}`}>
          <ListChecks /> Review queue
        </a>
      )}
      <a class="button" href={`jobs/${run.id}/predictions.csv`} download="">
        <Download /> Predictions
      </a>
      <a class="button" href={`#/models?card=${summary.model}`}>
        Model card
      </a>
    </div>
  );
}

/** For a machine that cannot reach the hub, where a retry would fail again. */
function BuiltInOffer({ cohort, runs }: { cohort: Cohort; runs: Study[] }) {
  const [seen, setSeen] = useState<Cohort>();
  return (
    <>
      <button type="button" class="primary" onClick={() => setSeen(cohort)}>
        Train with the built-in encoder
      </button>
      {seen && (
        <StudyDialog kind="train" usesBuiltIn cohort={seen} runs={runs} onClose={() => setSeen(undefined)} />
      )}
    </>
  );
}
