import { useState } from "preact/hooks";
import type { Models } from "../api/catalog";
import type { Cohort, Study } from "../api/cohorts";
import { count } from "../format";
import { parseNumber } from "../jobs/PixelSizeInput";
import { MODEL_NAME } from "../models/dialogs";
import { ActionDialog } from "../ui/actions";
import { CheckField, MenuField, type MenuOption, plainOptions, TextField } from "../ui/fields";
import { type ClinicalColumns, ColumnChecks, lastColumns } from "./ColumnChecks";
import { freeName, startRun } from "./runs";

const USUAL_FOLDS = 5;
const MOST_FOLDS_OFFERED = 10;
const SENSITIVITIES = ["0.8", "0.9", "0.95", "0.98", "0.99"];
const USUAL_NEGATIVES = /^(normal|negative|neg|benign|healthy|control|absent|no[n\s_-]*tumou?r)$/i;
const WHOLE_NUMBER = { pattern: "\\s*\\d+\\s*", title: "A whole number" };
const DECIMAL = { pattern: "\\s*\\d*[.,]?\\d+\\s*", title: "A number of micrometres, such as 128" };

export interface DialogProps {
  cohort: Cohort;
  models: Models;
  runs: Study[];
  /** Train with the encoder that ships with milscope, whatever the last run used. */
  usesBuiltIn?: boolean;
  onClose: () => void;
}

export function TrainDialog({ cohort, models, runs, usesBuiltIn, onClose }: DialogProps) {
  const [form, setForm] = useState(() => ({
    name: freeName(cohort.name, models, runs),
    replace: false,
    ...startingValues(cohort, runs),
    ...(usesBuiltIn && { encoder: models.shipped[0] ?? "", tile_um: "", tile_px: "" }),
  }));
  const bound = <Name extends keyof typeof form>(name: Name) => ({
    onChange: (value: (typeof form)[Name]) => setForm((old) => ({ ...old, [name]: value })),
  });
  const text = (name: Exclude<keyof typeof form, "replace" | "annotations" | keyof ClinicalColumns>) => ({
    value: form[name],
    ...bound(name),
  });
  const classes = Object.keys(cohort.classes);
  const canScreen = classes.length === 2 || form.negative_class !== "";

  const start = () =>
    startRun(cohort, {
      ...form,
      kind: "train",
      folds: form.folds || null,
      negative_class: form.negative_class || undefined,
      classes: form.classes.split(","),
      encoder: form.encoder.trim() || undefined,
      tile_um: parseNumber(form.tile_um),
      tile_px: parseNumber(form.tile_px),
      epochs: parseNumber(form.epochs),
      sensitivity: (canScreen && Number(form.sensitivity)) || undefined,
    });

  return (
    <ActionDialog
      title={`Train a model to predict “${cohort.target}”`}
      verb="Start training"
      action={start}
      onClose={onClose}
    >
      <div class="form-rows">
        <TextField label="Model’s name" required {...MODEL_NAME} {...text("name")} />
        <MenuField
          label="Folds"
          hint="With folds, every slide is scored by a model that never saw its patient."
          options={foldOptions(cohort, form.folds)}
          {...text("folds")}
        />
        {classes.length > 0 && (
          <MenuField
            label="Negative class"
            hint="The class with no lesion. A model that has one maps lesions and learns from corrections."
            options={[["", "None"], ...plainOptions(classes)]}
            {...text("negative_class")}
          />
        )}
        {cohort.task === "grade" && (
          <TextField
            label="Grades, lowest first"
            placeholder="By their numbers"
            hint={`With commas between them. The table has: ${classes.join(", ")}.`}
            {...text("classes")}
          />
        )}
        {canScreen && (
          <MenuField
            label="Sensitivity"
            hint="The model keeps a threshold that finds this share of the positive slides."
            options={[["", "None: call the likeliest class"], ...plainOptions(SENSITIVITIES)]}
            {...text("sensitivity")}
          />
        )}
        <TextField
          label="Encoder"
          placeholder={cohort.features ? "As the feature files record it" : "The default"}
          hint={`A short name such as lunit-dino, or a hub repository. ${models.shipped[0]} is built in: it needs no download, but knows only the tissue of that model.`}
          maxLength={200}
          {...text("encoder")}
        />
        <ColumnChecks
          cohort={cohort}
          chosen={form}
          onChange={(chosen) => setForm((old) => ({ ...old, ...chosen }))}
        />
        <details>
          <summary>Tiles and training</summary>
          <div class="option-grid thirds">
            <TextField label="Tile size in µm" placeholder="Default" {...DECIMAL} {...text("tile_um")} />
            <TextField
              label="Encoder input in px"
              placeholder="Default"
              {...WHOLE_NUMBER}
              {...text("tile_px")}
            />
            <TextField label="Epochs" placeholder="Default" {...WHOLE_NUMBER} {...text("epochs")} />
          </div>
          <div class="form-rows">
            <CheckField
              label="Learn from annotations too"
              checked={form.annotations}
              {...bound("annotations")}
            />
            <CheckField label="Replace a model of that name" checked={form.replace} {...bound("replace")} />
          </div>
        </details>
      </div>
    </ActionDialog>
  );
}

/** The last training's options, so that training again changes only what the user has changed. */
function startingValues(cohort: Cohort, runs: Study[]) {
  const last = runs.find(({ kind }) => kind === "train")?.options;
  const classes = Object.keys(cohort.classes);
  const smallestClass = Math.min(...Object.values(cohort.classes));
  const usualFolds =
    cohort.options.folds ??
    cohort.columns.find(({ heading }) => /^folds?$/i.test(heading))?.heading ??
    Math.max(2, Math.min(USUAL_FOLDS, smallestClass));
  const isLastTarget = last && (last.target ?? null) === cohort.options.target;
  return {
    folds: String(last ? (last.folds ?? "") : usualFolds),
    negative_class:
      classes.find((name) => (isLastTarget ? name === last.negative_class : USUAL_NEGATIVES.test(name))) ??
      "",
    classes: String((isLastTarget && cohort.task === "grade" && last.classes) || ""),
    sensitivity: SENSITIVITIES.find((it) => isLastTarget && Number(it) === last.sensitivity) ?? "",
    encoder: String(last?.encoder ?? ""),
    tile_um: String(last?.tile_um ?? ""),
    tile_px: String(last?.tile_px ?? ""),
    epochs: String(last?.epochs ?? ""),
    ...lastColumns(cohort, last),
    annotations: last?.annotations !== false,
  };
}

function foldOptions({ columns, target }: Cohort, current: string): MenuOption[] {
  const counts = new Set([2, 3, 4, 5, MOST_FOLDS_OFFERED, Number(current) || USUAL_FOLDS]);
  const usable = columns.filter(
    ({ heading, distinct }) =>
      heading === current || (heading !== target && distinct > 1 && distinct <= MOST_FOLDS_OFFERED),
  );
  return [
    ...[...counts].map((folds): MenuOption => [String(folds), count(folds, "fold")]),
    ...usable.map(({ heading }): MenuOption => [heading, `From the column ${heading}`]),
    ["", "None: test on the table’s test rows, or a fifth of the patients"],
  ];
}
