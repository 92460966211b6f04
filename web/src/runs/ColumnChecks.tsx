import type { Cohort } from "../api/cohorts";
import { CheckField } from "../ui/fields";

export interface ClinicalColumns {
  covariates: string[];
  subgroups: string[];
}

const LEGENDS = {
  covariates: "Covariates: test what the slide adds to these",
  subgroups: "Subgroups: also give the score by these",
};
const MOST_CATEGORIES = 100;
const MOST_OFFERED = 60;

interface Props {
  cohort: Cohort;
  chosen: ClinicalColumns;
  onChange: (chosen: Partial<ClinicalColumns>) => void;
}

/** Chooses the table's columns that a report adjusts for, or divides its score by. */
export function ColumnChecks({ cohort, chosen, onChange }: Props) {
  const offered = cohort.columns
    .filter(({ heading }) => heading !== cohort.target && heading !== cohort.options.event)
    .filter(({ distinct, filled, is_numeric }) => is_numeric || distinct < Math.min(filled, MOST_CATEGORIES))
    .filter(({ distinct }) => distinct > 1)
    .slice(0, MOST_OFFERED);
  if (offered.length === 0) return null;
  return (
    <details>
      <summary>Clinical variables</summary>
      {(["covariates", "subgroups"] as const).map((use) => (
        <fieldset key={use} class="column-checks">
          <legend>{LEGENDS[use]}</legend>
          {offered.map(({ heading }) => (
            <CheckField
              key={heading}
              label={heading}
              checked={chosen[use].includes(heading)}
              onChange={(isOn) =>
                onChange({
                  [use]: isOn ? [...chosen[use], heading] : chosen[use].filter((it) => it !== heading),
                })
              }
            />
          ))}
        </fieldset>
      ))}
    </details>
  );
}

/** The columns of the last run of the same target, or else the cohort's own. */
export function lastColumns(cohort: Cohort, last?: Record<string, unknown>): ClinicalColumns {
  const from = last && (last.target ?? null) === cohort.options.target ? last : cohort.options;
  return { covariates: (from.covariates ?? []) as string[], subgroups: (from.subgroups ?? []) as string[] };
}
