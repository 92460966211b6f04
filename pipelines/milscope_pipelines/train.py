"""`milscope.train`: from a cohort's tables to a stored model and an honest report of it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from milscope.cohorts.leaks import describe_training_data
from milscope.cohorts.problems import Problems
from milscope.cohorts.splits import Fold, shortages, site_folds
from milscope.progress import Reporter, reporting
from milscope.schemas.training import AttentionKind, Recipe, TrainingOptions
from milscope.settings import Settings
from milscope_models.slide_model import SlideModel
from milscope_pipelines.arguments import PathLike, checked
from milscope_pipelines.cohort.bags import Bags, cohort_bags
from milscope_pipelines.cohort.folds import FoldWork
from milscope_pipelines.cohort.keywords import CohortKeywords, as_names, cohort_files, optional_path
from milscope_pipelines.cohort.new_model import check_room, store_and_report
from milscope_pipelines.cohort.scoring import Scored
from milscope_pipelines.cohort.training_plan import Plan, TrainingRequest, plan_training
from milscope_pipelines.report.building import Study, training_section
from milscope_pipelines.report.folder import HeldOutResults, held_out_results
from milscope_pipelines.report.writing import WrittenReport


class _Keywords(CohortKeywords, total=False):
    seed: int
    recipe: Recipe
    epochs: int | None
    attention: AttentionKind
    branches: int
    top_k: int
    mask_probability: float
    diversity_weight: float
    acmil_epochs: int | None
    acmil_learning_rate: float | None
    members: int
    targetedmil_epochs: int | None
    targetedmil_learning_rate: float | None


def train(
    table: PathLike,
    *,
    name: str,
    negative_class: str | None = None,
    classes: str | Iterable[str] = (),
    folds: int | str | None = None,
    heads: str | Iterable[str] = (),
    description: str = "",
    truth: PathLike | None = None,
    out: PathLike | None = None,
    replace: bool = False,
    progress: bool | Reporter = True,
    **keywords: Unpack[_Keywords],
) -> WrittenReport:
    """Train a model on the slides of a table, store it under `name`, and write a report of it in `out`.

    The keywords are the options of `milscope train`, which docs/training.md describes.
    """
    given: dict[str, Any] = dict(keywords)
    tuning = {field: given.pop(field) for field in TrainingOptions.model_fields if field in given}
    settings = Settings()
    request = TrainingRequest(
        files=cohort_files(table, given, folds),
        name=name,
        options=checked(TrainingOptions, **{"device": settings.device, "heads": as_names(heads), **tuning}),
        out=optional_path(out),
        description=description,
        classes=as_names(classes),
        negative_class=None if negative_class is None else str(negative_class),
        truth=optional_path(truth),
        replace=replace,
    )
    with reporting(progress) as reporter:
        return train_model(settings, request, reporter)


def train_model(settings: Settings, request: TrainingRequest, reporter: Reporter) -> WrittenReport:
    out = request.out or Path("reports") / f"{request.name}-training"
    check_room(settings, request.name, request.replace, out)
    plan = plan_training(request, reporter)
    with (
        cohort_bags(settings, plan.card.features, request.files, plan.digests, reporter) as bags,
        held_out_results(out, list(bags)) as results,
    ):
        # The features that were just stored have taken room.
        check_room(settings, request.name, request.replace, out, [len(bag.tiles) for bag in bags.values()])
        model, study = _fit_and_score(plan, request, bags, results, reporter)
        return store_and_report(
            settings, model, request.replace, study, bags.left_out, results, out, reporter
        )


def _fit_and_score(
    plan: Plan, request: TrainingRequest, bags: Bags, results: HeldOutResults, reporter: Reporter
) -> tuple[SlideModel, Study]:
    card, table = plan.card, request.files.table
    final = replace(
        plan.final, learning=bags.enough_of(plan.final.learning), test=bags.any_of(plan.final.test)
    )
    folds = [kept for fold in plan.folds if (kept := fold.among(bags)).test]
    problems = Problems()
    for shortage in shortages([final, *folds], card.task, card.classes):
        problems.add(shortage)
    problems.refuse_if_any(table)
    work = FoldWork(card, request.options, bags, plan.truths)

    def run(title: str, folds: Sequence[Fold], results: HeldOutResults | None) -> list[Scored]:
        scored: list[Scored] = []
        for number, fold in enumerate(folds, start=1):
            reporter.say(f"{title} {number} of {len(folds)}: {_sizes(fold)}")
            scored += work.run(fold, results, reporter.report)[1]
        return scored

    cross_validated = run("Fold", folds, results)
    by_site, site_held_out = site_folds(final.learning, request.options.seed), []
    if by_site and folds and all(fold.keeps_sites_apart for fold in folds):
        site_held_out = cross_validated
    elif by_site and any(shortages(by_site, card.task, card.classes)):
        reporter.note("Whole sites could not be held out: the others would leave too little to learn from.")
    else:
        site_held_out = run("Sites held out, fold", by_site, None)

    reporter.say(f"The model: {_sizes(final)}")
    fitted, tested = work.run(final, results, reporter.report)
    seen = describe_training_data(
        final.learning, {entry: plan.digests[entry] for entry in plan.final.learning}
    )
    model = SlideModel(fitted.model.card.model_copy(update={"training_data": seen}), fitted.model.network)
    return model, Study(
        card=model.card,
        table=table,
        basis=_basis(final, folds, request),
        per=card.per,
        tested=tested,
        cross_validated=cross_validated,
        site_held_out=site_held_out,
        site_guess_folds=[final] if final.test else folds,
        training=training_section(request.options, final, fitted.curves, cross_validated, card),
    )


def _sizes(fold: Fold) -> str:
    return f"fitting to {len(fold.learning)} slides" + (f", scoring {len(fold.test)}." if fold.test else ".")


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
