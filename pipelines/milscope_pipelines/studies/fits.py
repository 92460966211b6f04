"""Plans the model fits of a training run, and combines their outcomes into one study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from milscope.cohorts.leaks import describe_training_data
from milscope.cohorts.problems import Problems
from milscope.cohorts.splits import Fold, shortages, site_folds
from milscope.progress import Reporter, ReportProgress
from milscope.schemas.training import TrainingOptions
from milscope_models.slide_model import SlideModel
from milscope_models.training.fit import FittedModel
from milscope_pipelines.studies.bags import Bags
from milscope_pipelines.studies.folds import FoldWork
from milscope_pipelines.studies.new_model import with_inherited
from milscope_pipelines.studies.report.building import Study, training_section
from milscope_pipelines.studies.report.folder import HeldOutResults
from milscope_pipelines.studies.scoring import Scored
from milscope_pipelines.studies.training_plan import Plan, TrainingRequest

Purpose = Literal["cross-validation", "sites", "both", "the model"]  # both: a fold that keeps sites apart


@dataclass(frozen=True)
class Fit:
    title: str
    purpose: Purpose
    fold: Fold

    def __str__(self) -> str:
        scoring = f", scoring {len(self.fold.test)}" if self.fold.test else ""
        return f"{self.title}: fitting to {len(self.fold.learning)} slides{scoring}."


@dataclass(frozen=True)
class FitOutcome:
    scored: Sequence[Scored]
    fitted: FittedModel | None  # None except for the model that is saved


def plan_fits(plan: Plan, request: TrainingRequest, bags: Bags, reporter: Reporter) -> list[Fit]:
    """Plan the fits for the slides that have features. The saved model's fit comes last."""
    card = plan.card
    final = replace(
        plan.final, learning=bags.enough_of(plan.final.learning), test=bags.any_of(plan.final.test)
    )
    folds = [kept for fold in plan.folds if (kept := fold.among(bags)).test]
    problems = Problems()
    for shortage in shortages([final, *folds], card.task, card.classes):
        problems.add(shortage)
    problems.refuse_if_any(request.files.table)

    by_site = site_folds(final.learning, request.options.seed)
    purpose: Purpose = "cross-validation"
    if by_site and folds and all(fold.keeps_sites_apart for fold in folds):
        purpose, by_site = "both", []
    elif by_site and any(shortages(by_site, card.task, card.classes)):
        reporter.note("Whole sites could not be held out: the others would leave too little to learn from.")
        by_site = []
    return [
        *_numbered("Fold", purpose, folds),
        *_numbered("Sites held out, fold", "sites", by_site),
        Fit("The model", "the model", final),
    ]


def run_fit(
    fit: Fit,
    plan: Plan,
    options: TrainingOptions,
    bags: Bags,
    results: HeldOutResults,
    report: ReportProgress,
) -> FitOutcome:
    work = FoldWork(plan.card, options, bags, plan.truths, plan.annotations)
    fitted, scored = work.run(fit.fold, None if fit.purpose == "sites" else results, report)
    return FitOutcome(scored, fitted if fit.purpose == "the model" else None)


def trained_study(
    plan: Plan, request: TrainingRequest, fits: Sequence[Fit], outcomes: Sequence[FitOutcome]
) -> tuple[SlideModel, Study]:
    def scored_for(purpose: Purpose) -> list[Scored]:
        pairs = zip(fits, outcomes, strict=True)
        return [it for fit, outcome in pairs if fit.purpose in (purpose, "both") for it in outcome.scored]

    final, fitted, cross_validated = fits[-1].fold, outcomes[-1].fitted, scored_for("cross-validation")
    assert fitted
    folds = [fit.fold for fit in fits if fit.purpose in ("cross-validation", "both")]
    seen = describe_training_data(
        final.learning, {entry: plan.digests[entry] for entry in plan.final.learning}
    )
    if learned_from := fitted.model.card.training_data:  # its description also counts the annotated tiles
        seen = seen.model_copy(update={"description": learned_from.description})
    seen = with_inherited(seen, plan.card.training_data, "its encoder")
    model = SlideModel(fitted.model.card.model_copy(update={"training_data": seen}), fitted.model.network)
    return model, Study(
        card=model.card,
        files=request.files,
        basis=_basis(final, folds, request),
        per=plan.card.per,
        tested=outcomes[-1].scored,
        cross_validated=cross_validated,
        site_held_out=scored_for("sites"),
        site_guess_folds=[final] if final.test else folds,
        training=training_section(request.options, final, fitted.curves, cross_validated, plan.card),
    )


def _numbered(title: str, purpose: Purpose, folds: Sequence[Fold]) -> list[Fit]:
    return [Fit(f"{title} {at} of {len(folds)}", purpose, fold) for at, fold in enumerate(folds, start=1)]


def _basis(final: Fold, folds: Sequence[Fold], request: TrainingRequest) -> str:
    table, options = request.files.table.name, request.files.options
    unit = options.group_by or "patient"
    if not final.test:
        whose = f"of the column {options.folds}" if isinstance(options.folds, str) else f"drawn by {unit}"
        return (
            f"Cross-validated on {table}, in {len(folds)} folds {whose}. "
            "The saved model was then fitted to all the slides."
        )
    how = "whose split is test" if final.test[0].split == "test" else f"that were held out by {unit}"
    return f"Scored on the rows of {table} {how}. They played no part in training."
