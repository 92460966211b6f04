"""What every kind of study has: a plan, the fits that follow from it, and what each fit gives."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry, Per, samples_of
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.cohorts.splits import Fold, shortages
from milscope.progress import Reporter
from milscope.reports.schema import Original, StudyProvenance
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope.schemas.training import LearningCurve, TrainingOptions
from milscope.settings import Settings
from milscope_models.devices import one_thread
from milscope_models.slide_model import SlideModel
from milscope_models.training.fit import fit_model
from milscope_pipelines.analyse.analyser import load_model
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.studies.annotations import AnnotationSource, SlideAnnotations
from milscope_pipelines.studies.bags import Bags, labelled_bags
from milscope_pipelines.studies.report.building import HeldOutScores
from milscope_pipelines.studies.scoring import Scored, Scorer
from milscope_pipelines.studies.state import ByEntry
from milscope_pipelines.studies.truth import Truth

Purpose = Literal["cross-validation", "sites", "both", "the model"]  # both: a fold that keeps sites apart


@dataclass(frozen=True)
class Sources:
    """All that a study reads, beside its options."""

    files: CohortFiles
    truth: Path | None = None
    annotations: AnnotationSource | None = None


@dataclass(frozen=True)
class Fit:
    """A piece of a study's work. Fits are independent, so they may run in any order or process."""

    title: str
    fold: Fold
    purpose: Purpose = "the model"

    def __str__(self) -> str:
        learning, test = len(self.fold.learning), len(self.fold.test)
        parts = [f"fitting to {learning} slides"] * bool(learning) + [f"scoring {test}"] * bool(test)
        return f"{self.title}: {', '.join(parts)}."


@dataclass(frozen=True)
class Fitted:
    scored: list[Scored]
    model: ModelFiles | None = None
    curves: dict[str, LearningCurve] = field(default_factory=dict)
    original: Original | None = None
    left_out: ByEntry[Notice] = field(default_factory=dict)  # beyond the slides that have no bag
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Workplace:
    """Where a fit runs."""

    settings: Settings
    bags: Bags
    results: Path  # the folder for the held-out slides' results
    reporter: Reporter


@dataclass(frozen=True, kw_only=True)
class Plan(ABC):
    """A study, settled before any slide is embedded. Each kind of study is a subclass."""

    files: CohortFiles
    per: Per
    digests: ByEntry[str]  # of the slides to embed
    truths: ByEntry[Truth] = field(default_factory=dict)
    provenance: StudyProvenance | None = None

    @classmethod
    @abstractmethod
    def make(cls, options: Any, sources: Sources, settings: Settings, reporter: Reporter) -> Self:
        """Read the table and check every slide. Raise one error that lists all that is wrong."""

    @property
    @abstractmethod
    def card(self) -> ModelCard:
        """The card whose features the slides are embedded with."""

    @abstractmethod
    def fits(self, bags: Bags, reporter: Reporter) -> list[Fit]:
        """Divide the work on the slides that have features. The fit of any new model comes last."""

    @abstractmethod
    def fit(self, fit: Fit, at: Workplace) -> Fitted: ...

    @abstractmethod
    def scores(self, fits: Sequence[Fit], fitted: Sequence[Fitted]) -> HeldOutScores | None:
        """Gather what the report is made from, if this kind of study has one."""

    def check_enough(self, folds: Sequence[Fold]) -> None:
        problems = Problems()
        for shortage in shortages(folds, self.card.task, self.card.classes):
            problems.add(shortage)
        problems.refuse_if_any(self.files.table)


@dataclass(frozen=True, kw_only=True)
class PlanOnModel(Plan):
    """A study of a stored model, as that stood when the study was planned."""

    model: ModelFiles

    @property
    def card(self) -> ModelCard:
        return load_model(self.model).card


def fit_and_score(
    card: ModelCard,
    options: TrainingOptions,
    fit: Fit,
    at: Workplace,
    truths: Mapping[Entry, Truth],
    annotations: Mapping[Entry, SlideAnnotations],
) -> Fitted:
    """Fit a model with this card to a fold's learning slides, and score it on the others."""
    fold, report = fit.fold, at.reporter.report
    if options.device == "auto":  # the worker that planned may have had another device
        options = options.model_copy(update={"device": at.settings.device})
    labelled = labelled_bags(fold.learning, card.per, at.bags, annotations)
    counts = [bag.labelled_count for bag in labelled if bag.labelled_count]
    if counts and (seen := card.training_data):
        tiles = "1 tile" if sum(counts) == 1 else f"{sum(counts):,} tiles"
        used = f"Annotations gave the class of {tiles}, on {len(counts):,} of the {card.per}s."
        seen = seen.model_copy(update={"description": f"{seen.description} {used}"})
        card = card.model_copy(update={"training_data": seen})
    needs_calls = fit.purpose != "sites" or bool(options.sensitivity)
    with one_thread():
        fitted, baseline = fit_model(card, labelled, options, report, remembers_tissue=needs_calls), None
        if fold.test and "linear" not in fitted.model.card.heads:
            linear = TrainingOptions(seed=options.seed, device=options.device, heads=("linear",))
            baseline = fit_model(card, labelled, linear, report, remembers_tissue=False).model
        files = files_of(fitted.model)
        # Score it as it is stored, with the digest of its weights that each result records.
        scorer = Scorer(SlideModel.from_files(files.card_json, files.weights), fold.name, at.bags, baseline)
        results = None if fit.purpose == "sites" else at.results
        scored = scorer.score(samples_of(fold.test, card.per), truths, results, report)
    return Fitted(scored, files, fitted.curves) if fit.purpose == "the model" else Fitted(scored)


def files_of(model: SlideModel) -> ModelFiles:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        return ModelFiles.load(Path(folder))


def with_inherited(own: TrainingData, inherited: TrainingData | None, source: str) -> TrainingData:
    """Add the slides that a model learned from indirectly, through its original or its compact encoder."""
    if inherited is None:
        return own
    return own.model_copy(
        update={
            "description": f"{own.description} Through {source}: {inherited.description}",
            "slide_sha256s": sorted({*own.slide_sha256s, *inherited.slide_sha256s}),
            "patient_sha256s": sorted({*own.patient_sha256s, *inherited.patient_sha256s}),
            "site_sha256s": sorted({*own.site_sha256s, *inherited.site_sha256s}),
        }
    )


def usable(fold: Fold, bags: Bags) -> Fold:
    """The fold without the slides that have no features. Raises if too few are left."""
    return replace(fold, learning=bags.enough_of(fold.learning), test=bags.any_of(fold.test))
