/** Starting a cohort's runs, and describing them. The API calls a run a study. */

import type { Models } from "../api/catalog";
import type { Cohort, Score, Study, StudyKind } from "../api/cohorts";
import { change } from "../api/http";

export const METRICS = { auc: "AUC", kappa: "Quadratic kappa", c_index: "C-index", pearson_r: "Pearson’s r" };
const TITLES = { train: "Training", evaluate: "Evaluation", analyse: "Analysis", distil: "Distillation" };
const LONGEST_STEM = 56;

export function runLink({ cohort_id, id }: Pick<Study, "cohort_id" | "id">): string {
  return `#/cohorts/${cohort_id}/runs/${id}`;
}

/** Start a run, and go to its page. The service refuses if the cohort has changed since it was read. */
export async function startRun(cohort: Cohort, options: { kind: StudyKind } & Record<string, unknown>) {
  const { job_id } = await change<{ job_id: string }>(
    "POST",
    `cohorts/${cohort.id}/jobs?revision=${cohort.revision}`,
    options,
  );
  location.assign(runLink({ cohort_id: cohort.id, id: job_id }));
}

export function kindTitle(run: Study): string {
  return TITLES[run.kind as StudyKind];
}

/** The model that the run makes or uses. */
export function modelOf({ summary, options }: Study): string {
  return summary?.model ?? String(options.name ?? options.model ?? "");
}

/** The options that tell one run from another. */
export function settingsOf({ kind, options, summary }: Study): string {
  const { folds, negative_class, encoder, tile_um, epochs, annotations, model } = options;
  return [
    summary?.target && `target ${summary.target}`,
    folds && (typeof folds === "number" ? `${folds} folds` : `folds from ${folds}`),
    negative_class && `negative class ${negative_class}`,
    options.sensitivity && `sensitivity ${options.sensitivity}`,
    encoder && `encoder ${encoder}`,
    tile_um && `${tile_um} µm tiles`,
    epochs && `${epochs} ${epochs === 1 ? "epoch" : "epochs"}`,
    annotations === false && "no annotations",
    kind === "distil" && `copy of ${model}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** A model's name that is made from `text` and a number, and that no model or run has. */
export function freeName(text: string, models: Models, runs: Study[]): string {
  const taken = new Set([...models.items.map(({ name }) => name), ...runs.map(modelOf)]);
  const parts = text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/[a-z0-9]+/g) ?? ["model"];
  const stem = parts.join("-").slice(0, LONGEST_STEM);
  let number = 1;
  while (taken.has(`${stem}-${number}`)) number++;
  return `${stem}-${number}`;
}

/** Never rounds up to a perfect score. */
export function scoreText(value: number): string {
  return (value < 1 ? Math.min(value, 0.999) : value).toFixed(3);
}

export function intervalText({ low, high }: Score): string {
  return low === null || high === null ? "" : `${scoreText(low)} to ${scoreText(high)}`;
}
