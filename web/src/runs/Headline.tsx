import type { Score, Study, StudySummary } from "../api/cohorts";
import { useResource } from "../api/useResource";
import { count } from "../format";
import { Callout } from "../ui/Callout";
import { Facts } from "../ui/Facts";
import { Loading } from "../ui/Placeholder";
import { intervalText, METRICS, scoreText } from "./runs";

/** What the page reads of report.json, which the OpenAPI description does not spell out. */
interface Report {
  training: {
    cross_validation: {
      pooled: Pick<StudySummary, "slides" | "no_calls" | "accuracy">;
      comparison: { model: Score | null; baseline: Score | null };
    } | null;
  } | null;
}

interface Props {
  run: Study;
  /** For a run with both a test set and folds, the one that is on show. Its summary is of the test set. */
  set?: "test" | "folds";
  /** How many of the scored slides still exist. */
  listed: number;
}

export function Headline({ run, set, listed }: Props) {
  const report = useResource<Report>(set === "folds" ? `jobs/${run.id}/report.json` : null);
  const folds = report.data?.training?.cross_validation;
  if (report.error) return <Callout tone="error">{report.error.message}</Callout>;
  if (!run.summary || (set === "folds" && !folds)) return <Loading what="the scores" />;

  const { metric, score, baseline, accuracy, slides, no_calls, left_out, covers, figures } = {
    ...run.summary,
    ...(folds && {
      ...folds.pooled,
      covers: null,
      figures: {},
      score: folds.comparison.model,
      baseline: folds.comparison.baseline,
    }),
  };
  const name = metric && METRICS[metric];
  const deleted = slides - listed;
  return (
    <>
      <dl class="card headline">
        {score && (
          <Figure
            name={`${name}${set ? (folds ? " in cross-validation" : " on the test set") : ""}`}
            score={score}
            covers={covers}
          />
        )}
        {baseline && <Figure name={`${name} of a linear baseline`} score={baseline} />}
        {accuracy && <Figure name="Accuracy over all slides" score={accuracy} />}
        <div>
          <dt class="caption">Slides</dt>
          <dd>{deleted > 0 ? `${count(listed)} of ${count(slides)}` : count(slides)}</dd>
          <dd class="muted">
            {count(no_calls)} with no call{left_out > 0 && `, and ${count(left_out)} more left out`}
          </dd>
        </div>
      </dl>
      {Object.keys(figures).length > 0 && (
        <section class="card further-figures" aria-label="Further figures">
          <Facts rows={Object.entries(figures)} />
        </section>
      )}
      {deleted > 0 && (
        <Callout tone="note">
          {`Deleted since the run: ${count(deleted, "slide")}. The scores above are still those of all ${count(slides)}, but only ${count(listed)} are shown below.`}
        </Callout>
      )}
    </>
  );
}

function Figure({ name, score, covers }: { name: string; score: Score; covers?: string | null }) {
  const interval = intervalText(score);
  return (
    <div>
      <dt class="caption">{name}</dt>
      <dd>{scoreText(score.value)}</dd>
      {interval && <dd class="muted">95% interval {interval}</dd>}
      {covers && <dd class="muted">{covers}</dd>}
    </div>
  );
}
