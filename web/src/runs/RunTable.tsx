import { isActive } from "../api/catalog";
import type { Cohort, Score, Study } from "../api/cohorts";
import { count, dateTime } from "../format";
import { cancel, retry } from "../jobs/actions";
import { JobState } from "../jobs/JobState";
import { WarningTags } from "../jobs/WarningTags";
import { mayWrite } from "../session/session";
import { ActionButton } from "../ui/actions";
import { intervalText, kindTitle, METRICS, modelOf, runLink, scoreText, settingsOf } from "./runs";
import "./runs.css";

/** A cohort's runs, newest first, with their scores on one scale. */
export function RunTable({ cohort, runs }: { cohort: Cohort; runs: Study[] }) {
  return (
    <section class="card" aria-label="Runs">
      <table class="listing runs">
        <thead>
          <tr>
            <th scope="col">Run</th>
            <th scope="col">Score, with its 95% interval</th>
            <th scope="col">Baseline</th>
            <th scope="col">Scored</th>
          </tr>
        </thead>
        <tbody>
          {runs.map((run) => (
            <tr key={run.id}>
              <th scope="row">
                <a href={runLink(run)}>{modelOf(run)}</a>{" "}
                <span class="caption">
                  {kindTitle(run)} · {dateTime(run.created_at)}
                </span>
                <p class="muted">{settingsOf(run)}</p>
                <div class="verdict">
                  {run.revision < cohort.revision && <span class="badge">Cohort changed since</span>}
                  <WarningTags warnings={run.summary?.findings ?? []} />
                </div>
              </th>
              {run.summary ? (
                <>
                  <td>
                    {run.summary.metric && run.summary.score && (
                      <ScoreBar name={METRICS[run.summary.metric]} score={run.summary.score} />
                    )}
                  </td>
                  <td>{run.summary.baseline && scoreText(run.summary.baseline.value)}</td>
                  <td>
                    {run.summary.covers ?? count(run.summary.slides, "slide")}
                    {run.summary.no_calls > 0 && (
                      <p class="muted">{count(run.summary.no_calls)} with no call</p>
                    )}
                  </td>
                </>
              ) : (
                <td colSpan={3}>
                  <RunState run={run} />
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

/** How an unfinished run stands, with the button that stops it or starts it again. */
export function RunState({ run }: { run: Study }) {
  const again = async () => location.assign(runLink({ ...run, id: (await retry(run)).job_id }));
  // The run's page lists the problems by row, which its error would repeat.
  const error =
    run.error && run.problems.length > 0 ? { ...run.error, message: "The cohort has problems." } : run.error;
  return (
    <div class="run-state">
      <JobState job={{ ...run, error }} />
      {mayWrite.value && (
        <ActionButton action={isActive(run) ? () => cancel(run) : again}>
          {isActive(run) ? "Cancel" : "Retry"}
        </ActionButton>
      )}
    </div>
  );
}

function ScoreBar({ name, score }: { name: string; score: Score }) {
  const place = (value: number | null) => 100 * Math.max(0, value ?? score.value);
  return (
    <div class="score">
      <span>
        {name} <strong>{scoreText(score.value)}</strong>
      </span>
      <span class="muted">{intervalText(score)}</span>
      <span class="interval" aria-hidden="true">
        <span style={{ left: `${place(score.low)}%`, right: `${100 - place(score.high)}%` }} />
        <i style={{ left: `${place(score.value)}%` }} />
      </span>
    </div>
  );
}
