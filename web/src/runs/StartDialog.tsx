import { useState } from "preact/hooks";
import type { Models } from "../api/catalog";
import type { StudyKind } from "../api/cohorts";
import { useResource } from "../api/useResource";
import { defaultOptions } from "../jobs/OptionFields";
import { MODEL_NAME } from "../models/dialogs";
import { ActionDialog } from "../ui/actions";
import { Callout } from "../ui/Callout";
import { MenuField, plainOptions, TextField } from "../ui/fields";
import { ColumnChecks, lastColumns } from "./ColumnChecks";
import { freeName, startRun } from "./runs";
import { type DialogProps, TrainDialog } from "./TrainDialog";

const WORDING = {
  evaluate: [
    "Evaluate a model",
    "Scores a model against this cohort’s labels: on its test rows or, if it has none, on all of them.",
  ],
  analyse: ["Analyse every slide", "Gives each slide a result in the list of slides. It needs no labels."],
  distil: [
    "Distil a model",
    "Makes a small, fast copy of a model, which learns from it on this cohort’s slides.",
  ],
} as const;

/** The models are listed afresh, because a run may just have made one. */
export function StudyDialog({ kind, ...rest }: Omit<DialogProps, "models"> & { kind: StudyKind }) {
  const { data: models, error } = useResource<Models>("models");
  if (!models) return error ? <Callout tone="error">{error.message}</Callout> : null;
  return kind === "train" ? (
    <TrainDialog models={models} {...rest} />
  ) : (
    <StartDialog kind={kind} models={models} {...rest} />
  );
}

/** Starts a run that uses a model which exists. */
function StartDialog({ kind, cohort, models, runs, onClose }: DialogProps & { kind: keyof typeof WORDING }) {
  const lastUsed = runs.find(({ summary }) => summary)?.summary?.model ?? null;
  const [model, setModel] = useState(defaultOptions(models, lastUsed).model);
  const [typedName, setName] = useState<string>();
  const name = typedName ?? freeName(`${model}-fast`, models, runs);
  const [columns, setColumns] = useState(lastColumns(cohort, runs[0]?.options));
  const [title, purpose] = WORDING[kind];
  const start = () =>
    startRun(cohort, { kind, model, ...(kind === "distil" && { name }), ...(kind !== "analyse" && columns) });

  return (
    <ActionDialog title={title} verb="Start" action={start} onClose={onClose}>
      <p class="muted">{purpose}</p>
      <div class="form-rows">
        <MenuField
          label="Model"
          value={model}
          options={plainOptions(models.items.map((card) => card.name))}
          onChange={setModel}
        />
        {kind === "distil" && (
          <TextField label="The copy’s name" required value={name} onChange={setName} {...MODEL_NAME} />
        )}
        {kind !== "analyse" && (
          <ColumnChecks
            cohort={cohort}
            chosen={columns}
            onChange={(chosen) => setColumns({ ...columns, ...chosen })}
          />
        )}
      </div>
    </ActionDialog>
  );
}
