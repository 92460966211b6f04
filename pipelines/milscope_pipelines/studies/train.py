"""Training: a fit for each fold, for each group of sites held out, and for the model that is saved."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from milscope.cohorts.cells import word
from milscope.cohorts.labels import LabelledCohort, read_cohort, spelled_as
from milscope.cohorts.leaks import check_no_leaks, describe_training_data
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.cohorts.splits import Fold, cross_validation, fold_faults, set_test_aside, shortages, site_folds
from milscope.cohorts.targets import grades_in_order
from milscope.progress import LOADING_STAGE, Reporter
from milscope.schemas.model_card import ModelCard
from milscope.schemas.studies import TrainOptions
from milscope.schemas.training import TrainingOptions
from milscope.settings import Settings
from milscope_models.encoders.known import licence_limit
from milscope_models.heads import choose_heads
from milscope_pipelines.features.defaults import encoder_owner, spec_for_slides, tile_sizes
from milscope_pipelines.studies.annotations import (
    SlideAnnotations,
    read_training_annotations,
)
from milscope_pipelines.studies.bags import Bags
from milscope_pipelines.studies.checks import Checker, are_feature_files, slide_inputs
from milscope_pipelines.studies.plan import (
    Fit,
    Fitted,
    Plan,
    Purpose,
    Sources,
    Workplace,
    fit_and_score,
    usable,
    with_inherited,
)
from milscope_pipelines.studies.report.building import HeldOutScores, training_section
from milscope_pipelines.studies.scoring import Scored
from milscope_pipelines.studies.state import ByEntry
from milscope_pipelines.studies.truth import read_truth

FOLD_HEADING = re.compile(r"(\b|[_k]|cv)fold(?!er)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class TrainingPlan(Plan):
    options: TrainingOptions
    blank_card: ModelCard  # its training data is, so far, what its encoder learned from
    encoder_weights: bytes  # of a compact encoder
    annotations: ByEntry[SlideAnnotations]  # never of a test slide

    @property
    def card(self) -> ModelCard:
        features = self.blank_card.features.holding(self.encoder_weights)
        return self.blank_card.model_copy(update={"features": features})

    @classmethod
    def make(cls, options: TrainOptions, sources: Sources, settings: Settings, reporter: Reporter) -> Self:
        files, declared = sources.files, sources.files.declared
        problems = Problems()
        checker = Checker(declared, problems, reporter)
        cohort = read_cohort(files, problems, [*options.classes, *filter(None, [options.negative_class])])
        reporter.note(*cohort.notes, *_notes(cohort, options))
        classes, negative = _classes(cohort, options, problems)
        entries = spelled_as(cohort.entries, classes, problems)

        spec, inputs, owner = None, slide_inputs(entries, declared), encoder_owner(declared)
        if are_feature_files(entries):
            spec = checker.feature_files(entries, card=None)
        else:
            checker.slides(entries, *tile_sizes(declared, inputs, owner))

        final, folds = _splits(entries, options.folds, options.seed)
        for fault in (
            [*fold_faults(folds)] or shortages([final, *folds], cohort.task, classes) if entries else ()
        ):
            problems.add(fault)
        truth, scored = sources.truth, final.test or final.learning
        truths = read_truth(truth, scored, classes, negative, problems, reporter)
        problems.refuse_if_any(files.table)

        if spec is None:
            reporter.report(LOADING_STAGE, 0, 1)  # a first download may be long, and is no stall
            spec = spec_for_slides(declared, inputs)
            reporter.report(LOADING_STAGE, 1, 1)
        if licence := licence_limit(spec.encoder, declared.encoder):
            reporter.note(f"{licence} docs/encoders.md lists others for `encoder`.")
        card = ModelCard(
            name=options.name,
            description=options.description,
            limitations=[licence] if licence else [],
            task=cohort.task,
            target=cohort.target,
            event=files.options.event,
            per=cohort.per,
            classes=classes,
            negative_class=negative,
            features=spec,
            training_data=owner.training_data if owner else None,
        )
        heads, annotations = choose_heads(options, card), {}
        positives = len({entry.case for entry in final.learning if entry.label != card.clear_class})
        if options.sensitivity and positives / (positives + 1) < options.sensitivity:
            reporter.note(
                f"With {positives} positive patients to learn from, no threshold can promise a sensitivity "
                f"above {positives / (positives + 1):.0%}."
            )
        if heads == ["linear"]:
            reporter.note("This model is the linear baseline itself.")
        if sources.annotations:
            annotations = read_training_annotations(
                sources.annotations, final.learning, card, heads, problems, reporter
            )
        digests = checker.digests(entries, needs_positions=truth is not None or bool(annotations))
        if card.training_data:
            held_out = {
                entry: digests[entry] for fold in (final, *folds) for entry in fold.test if entry in digests
            }
            check_no_leaks(held_out, card.training_data, problems)
        problems.refuse_if_any(files.table)
        if classes and negative is None:
            reporter.say("With no `negative_class` the model gets no TargetedMIL, and no tile probabilities.")
        tuning = options.model_dump(include=set(TrainingOptions.model_fields))
        return cls(
            files=files,
            per=card.per,
            digests=digests,
            truths=truths,
            options=TrainingOptions(**tuning),
            blank_card=card,
            encoder_weights=spec.encoder.held_weights,
            annotations=annotations,
        )

    def fits(self, bags: Bags, reporter: Reporter) -> list[Fit]:
        final, folds = _splits(list(self.digests), self.files.options.folds, self.options.seed)
        final, folds = usable(final, bags), [kept for fold in folds if (kept := fold.among(bags)).test]
        self.check_enough([final, *folds])

        by_site = site_folds(final.learning, self.options.seed)
        purpose: Purpose = "cross-validation"
        if by_site and folds and all(fold.keeps_sites_apart for fold in folds):
            purpose, by_site = "both", []
        elif by_site and any(shortages(by_site, self.card.task, self.card.classes)):
            reporter.note(
                "Whole sites could not be held out: the others would leave too little to learn from."
            )
            by_site = []
        return [
            *_numbered("Fold", folds, purpose),
            *_numbered("Sites held out, fold", by_site, "sites"),
            Fit("The model", final),
        ]

    def fit(self, fit: Fit, at: Workplace) -> Fitted:
        offered = fit.fold.learning
        if fit.purpose == "the model":  # with the slides that could not be embedded
            offered = _splits(list(self.digests), self.files.options.folds, self.options.seed)[0].learning
        own = describe_training_data(fit.fold.learning, {entry: self.digests[entry] for entry in offered})
        seen = with_inherited(own, self.card.training_data, "its encoder")
        card = self.card.model_copy(update={"training_data": seen})
        return fit_and_score(card, self.options, fit, at, self.truths, self.annotations)

    def scores(self, fits: Sequence[Fit], fitted: Sequence[Fitted]) -> HeldOutScores:
        def scored_for(purpose: Purpose) -> list[Scored]:
            pairs = zip(fits, fitted, strict=True)
            return [it for fit, one in pairs if fit.purpose in (purpose, "both") for it in one.scored]

        final, saved, cross_validated = fits[-1].fold, fitted[-1], scored_for("cross-validation")
        folds = [fit.fold for fit in fits if fit.purpose in ("cross-validation", "both")]
        assert saved.model
        return HeldOutScores(
            card=saved.model.card,
            basis=_basis(final, folds, self.files),
            per=self.per,
            tested=saved.scored,
            cross_validated=cross_validated,
            site_held_out=scored_for("sites"),
            site_guess_folds=[final] if final.test else folds,
            training=training_section(self.options, final, saved.curves, cross_validated, self.card),
        )


def _splits(entries: Sequence[Entry], folds: int | str | None, seed: int) -> tuple[Fold, list[Fold]]:
    """Return the saved model's training and test slides, and the folds of cross-validation."""
    final = set_test_aside(entries, folds is not None, seed)
    return final, cross_validation(final.learning, folds, seed)


def _numbered(title: str, folds: Sequence[Fold], purpose: Purpose) -> list[Fit]:
    return [Fit(f"{title} {at} of {len(folds)}", fold, purpose) for at, fold in enumerate(folds, start=1)]


def _basis(final: Fold, folds: Sequence[Fold], files: CohortFiles) -> str:
    table, options = files.table.name, files.options
    unit = options.group_by or ("patient" if any(entry.patient for entry in final.learning) else "slide")
    if not final.test:
        whose = f"of the column {options.folds}" if isinstance(options.folds, str) else f"drawn by {unit}"
        return (
            f"Cross-validated on {table}, in {len(folds)} folds {whose}. "
            "The saved model was then fitted to all the slides."
        )
    how = "whose split is test" if final.test[0].split == "test" else f"that were held out by {unit}"
    return f"Scored on the rows of {table} {how}. They played no part in training."


def _notes(cohort: LabelledCohort, options: TrainOptions) -> list[str]:
    notes = []
    if cohort.entries and not any(entry.patient or entry.chosen_group for entry in cohort.entries):
        notes.append(
            "No column is recognised as the patient, so each slide counts as a patient of its own. If one of "
            f"these is, pick it with `patient_column`: {', '.join(filter(None, cohort.headings))}."
        )
    unused = next(filter(FOLD_HEADING.search, cohort.headings), None)
    if unused and not isinstance(options.folds, str):
        notes.append(
            f"The column {unused} is not used. To cross-validate in its folds, name it with `folds`."
        )
    if options.recipe != "paper" and any(entry.split == "validation" for entry in cohort.entries):
        notes.append(
            "The validation rows are learned from too, since the model validates itself in folds of its own. "
            "Mark them test to have them scored instead."
        )
    return notes


def _classes(
    cohort: LabelledCohort, options: TrainOptions, problems: Problems
) -> tuple[list[str], str | None]:
    """Return the classes and the negative class.

    Unless ordered, the negative is first and the rest by name.
    """
    wanted = word(options.negative_class or "").casefold()
    if cohort.task not in ("classes", "grade"):
        if options.sensitivity:
            problems.add(f"The task {cohort.task} has no sensitivity. Leave out `sensitivity`.")
        if wanted or options.classes:
            problems.add(f"The task {cohort.task} has no classes. Leave out `classes` and `negative_class`.")
        return [], None
    labels = {entry.label for entry in cohort.entries}
    names = options.classes or sorted(
        labels, key=lambda label: (label.casefold() != wanted, label.casefold())
    )
    if cohort.task == "grade" and not options.classes:
        if not (ordered := grades_in_order(labels, wanted)):
            problems.add(f"The order of the grades {', '.join(names)} is unclear. Give it with `classes`.")
        names = ordered or names
    if options.sensitivity and not wanted and len(names) > 2:
        problems.add("`sensitivity` needs two classes, or a `negative_class` to tell from all the others.")
    classes = {name.casefold(): name for name in names}
    if labels and len(classes) < 2:
        problems.add(f"Training needs two classes or more, and has only: {', '.join(names)}.")
    if wanted and wanted not in classes:
        problems.add(f"`negative_class` {options.negative_class} is none of the classes: {', '.join(names)}.")
    return list(classes.values()), classes.get(wanted)
