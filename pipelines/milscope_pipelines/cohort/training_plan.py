"""Everything about a training run that can be settled, or refused, before a slide is embedded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import Entry, read_labels, spelled_as
from milscope.cohorts.leaks import Digests, copies
from milscope.cohorts.problems import refuse_if_any
from milscope.cohorts.splits import cross_validation, divide, set_test_aside, shortages
from milscope.progress import Reporter
from milscope.schemas.feature_options import DEFAULT_TILE_PX, DEFAULT_TILE_UM
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_pipelines.cohort.checks import Checker, are_feature_files
from milscope_pipelines.cohort.truth import Truth, read_truth
from milscope_pipelines.features.defaults import spec_for_slides


@dataclass(frozen=True)
class TrainingRequest:
    files: CohortFiles
    name: str
    options: TrainingOptions
    description: str = ""
    classes: Sequence[str] = ()
    negative_class: str | None = None
    folds: int | None = None
    truth: Path | None = None
    replace: bool = False


@dataclass(frozen=True)
class Plan:
    card: ModelCard
    learning: list[Entry]  # the training and the validation slides
    test: list[Entry]
    digests: Digests
    truths: dict[Entry, Truth]


def plan_training(request: TrainingRequest, reporter: Reporter) -> Plan:
    files, declared, seed = request.files, request.files.declared, request.options.seed
    problems: list[str] = []
    checker = Checker(declared, problems, reporter)
    entries = read_labels(files, problems)
    classes, negative = _classes(entries, request, problems)
    entries = spelled_as(entries, classes, problems)

    spec = None
    if are_feature_files(entries):
        spec = checker.feature_files(entries, card=None)
    else:
        checker.slides(entries, declared.tile_um or DEFAULT_TILE_UM, declared.tile_px or DEFAULT_TILE_PX)

    learning, test = set_test_aside(entries, request.folds, seed)
    folds = cross_validation(learning, request.folds, seed) if request.folds else []
    problems += shortages(divide(learning, test, seed), folds, classes)
    truth = request.truth
    truths = read_truth(truth, test or learning, classes, negative, problems, reporter) if truth else {}
    refuse_if_any(problems, files.table)

    spec = spec or spec_for_slides(declared)
    digests = checker.digests(entries, needs_positions=truth is not None)
    refuse_if_any([*problems, *copies(digests)], files.table)

    if not any(entry.patient for entry in entries):
        reporter.note("The table has no `patient` column, so each slide counts as a patient of its own.")
    if negative is None:
        reporter.say("With no `negative_class` the model gets ACMIL alone, and no tile probabilities.")
    card = ModelCard(
        name=request.name,
        description=request.description,
        classes=classes,
        negative_class=negative,
        features=spec,
    )
    return Plan(card, learning, test, digests, truths)


def _classes(
    entries: Sequence[Entry], request: TrainingRequest, problems: list[str]
) -> tuple[list[str], str | None]:
    """In the order asked for; else the negative class first, and the rest by name."""
    wanted = (request.negative_class or "").strip().casefold()
    labels = {entry.label for entry in entries if entry.label}
    names = request.classes or sorted(
        labels, key=lambda label: (label.casefold() != wanted, label.casefold())
    )
    classes = {name.casefold(): name for name in names}
    if entries and len(classes) < 2:
        problems.append(f"Training needs two classes or more, and has only: {', '.join(names)}.")
    if wanted and wanted not in classes:
        problems.append(
            f"`negative_class` {request.negative_class} is none of the classes: {', '.join(names)}."
        )
    return list(classes.values()), classes.get(wanted)
