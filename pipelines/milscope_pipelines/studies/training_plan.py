"""Plans a training run, and refuses a faulty one, before any slide is embedded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from milscope.cohorts.cells import word
from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import Cohort, read_cohort, spelled_as
from milscope.cohorts.leaks import Digests, check_no_copies, check_no_leaks
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry
from milscope.cohorts.splits import Fold, cross_validation, fold_faults, set_test_aside, shortages
from milscope.progress import LOADING_STAGE, Reporter
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_models.encoders.known import licence_limit
from milscope_models.heads import choose_heads
from milscope_pipelines.features.defaults import encoder_owner, spec_for_slides, tile_sizes
from milscope_pipelines.studies.annotations import (
    AnnotationSource,
    SlideAnnotations,
    read_training_annotations,
)
from milscope_pipelines.studies.checks import Checker, are_feature_files, slide_inputs
from milscope_pipelines.studies.truth import Truth, read_truth

FOLD_HEADING = re.compile(r"(\b|[_k]|cv)fold(?!er)", re.IGNORECASE)


@dataclass(frozen=True)
class TrainingRequest:
    files: CohortFiles
    name: str
    options: TrainingOptions
    out: Path | None = None
    description: str = ""
    classes: Sequence[str] = ()
    negative_class: str | None = None
    truth: Path | None = None
    annotations: AnnotationSource | None = None
    replace: bool = False


@dataclass(frozen=True)
class Plan:
    card: ModelCard
    final: Fold  # the saved model's training and test slides
    folds: list[Fold]
    digests: Digests
    truths: dict[Entry, Truth]
    annotations: dict[Entry, SlideAnnotations] = field(default_factory=dict)  # never of a test slide


def plan_training(request: TrainingRequest, reporter: Reporter) -> Plan:
    files, declared, seed = request.files, request.files.declared, request.options.seed
    problems = Problems()
    checker = Checker(declared, problems, reporter)
    cohort = read_cohort(files, problems, [*request.classes, *filter(None, [request.negative_class])])
    for note in (*cohort.notes, *_notes(cohort, request)):
        reporter.note(note)
    classes, negative = _classes(cohort, request, problems)
    entries = spelled_as(cohort.entries, classes, problems)

    spec, inputs, owner = None, slide_inputs(entries, declared), encoder_owner(declared)
    if are_feature_files(entries):
        spec = checker.feature_files(entries, card=None)
    else:
        checker.slides(entries, *tile_sizes(declared, inputs, owner))

    final = set_test_aside(entries, files.options.folds is not None, seed)
    folds = cross_validation(final.learning, files.options.folds, seed)
    for fault in [*fold_faults(folds)] or shortages([final, *folds], cohort.task, classes) if entries else ():
        problems.add(fault)
    truth, scored = request.truth, final.test or final.learning
    truths = read_truth(truth, scored, classes, negative, problems, reporter) if truth else {}
    problems.refuse_if_any(files.table)

    if spec is None:
        reporter.report(LOADING_STAGE, 0, 1)  # a first download may be long, and is no stall
        spec = spec_for_slides(declared, inputs)
        reporter.report(LOADING_STAGE, 1, 1)
    if licence := licence_limit(spec.encoder, declared.encoder):
        reporter.note(f"{licence} docs/encoders.md lists others for `encoder`.")
    card = ModelCard(
        name=request.name,
        description=request.description,
        limitations=[licence] if licence else [],
        task=cohort.task,
        target=cohort.target,
        event=files.options.event,
        per=cohort.per,
        classes=classes,
        negative_class=negative,
        features=spec,
        training_data=owner.training_data if owner else None,  # so far, what its encoder learned from
    )
    heads, annotations = choose_heads(request.options, card), {}
    if heads == ["linear"]:
        reporter.note("This model is the linear baseline itself.")
    if request.annotations:
        annotations = read_training_annotations(
            request.annotations, final.learning, card, heads, problems, reporter
        )
    digests = checker.digests(entries, needs_positions=truth is not None or bool(annotations))
    check_no_copies(digests, problems)
    if card.training_data:
        held_out = {
            entry: digests[entry] for fold in (final, *folds) for entry in fold.test if entry in digests
        }
        check_no_leaks(held_out, card.training_data, problems)
    problems.refuse_if_any(files.table)
    if classes and negative is None:
        reporter.say("With no `negative_class` the model gets no TargetedMIL, and no tile probabilities.")
    return Plan(card, final, folds, digests, truths, annotations)


def _notes(cohort: Cohort, request: TrainingRequest) -> list[str]:
    notes = []
    if cohort.entries and not any(entry.patient or entry.chosen_group for entry in cohort.entries):
        notes.append(
            "No column is recognised as the patient, so each slide counts as a patient of its own. If one of "
            f"these is, pick it with `patient_column`: {', '.join(filter(None, cohort.headings))}."
        )
    unused = next(filter(FOLD_HEADING.search, cohort.headings), None)
    if unused and not isinstance(request.files.options.folds, str):
        notes.append(
            f"The column {unused} is not used. To cross-validate in its folds, name it with `folds`."
        )
    if request.options.recipe != "paper" and any(entry.split == "validation" for entry in cohort.entries):
        notes.append(
            "The validation rows are learned from too, since the model validates itself in folds of its own. "
            "Mark them test to have them scored instead."
        )
    return notes


def _classes(cohort: Cohort, request: TrainingRequest, problems: Problems) -> tuple[list[str], str | None]:
    """Return the classes and the negative class.

    Unless ordered, the negative is first and the rest by name.
    """
    wanted = word(request.negative_class or "").casefold()
    if cohort.task != "classes":
        if wanted or request.classes:
            problems.add(f"The task {cohort.task} has no classes. Leave out `classes` and `negative_class`.")
        return [], None
    labels = {entry.label for entry in cohort.entries}
    names = request.classes or sorted(
        labels, key=lambda label: (label.casefold() != wanted, label.casefold())
    )
    classes = {name.casefold(): name for name in names}
    if labels and len(classes) < 2:
        problems.add(f"Training needs two classes or more, and has only: {', '.join(names)}.")
    if wanted and wanted not in classes:
        problems.add(f"`negative_class` {request.negative_class} is none of the classes: {', '.join(names)}.")
    return list(classes.values()), classes.get(wanted)
