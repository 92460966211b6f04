"""`milscope.train`: trains a model on a cohort, stores it, and reports how good it is."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from milscope.progress import Reporter, reporting
from milscope.schemas.training import AttentionKind, Recipe, TrainingOptions
from milscope.settings import Settings
from milscope_pipelines.arguments import PathLike, checked
from milscope_pipelines.studies.bags import cohort_bags
from milscope_pipelines.studies.fits import plan_fits, run_fit, trained_study
from milscope_pipelines.studies.keywords import CohortKeywords, as_names, cohort_files, optional_path
from milscope_pipelines.studies.new_model import check_room, store_and_report
from milscope_pipelines.studies.report.folder import held_out_results
from milscope_pipelines.studies.report.writing import WrittenReport
from milscope_pipelines.studies.training_plan import TrainingRequest, plan_training


class _Keywords(CohortKeywords, total=False):
    seed: int
    recipe: Recipe
    epochs: int | None
    attention: AttentionKind
    branches: int
    top_k: int
    mask_probability: float
    diversity_weight: float | None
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
    annotations: PathLike | None = None,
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
        annotations=optional_path(annotations),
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
        # Check the disk again, because the stored features have used some of it.
        check_room(settings, request.name, request.replace, out, [len(bag.tiles) for bag in bags.values()])
        fits, outcomes = plan_fits(plan, request, bags, reporter), []
        for fit in fits:
            reporter.say(str(fit))
            outcomes.append(run_fit(fit, plan, request.options, bags, results, reporter.report))
        model, study = trained_study(plan, request, fits, outcomes)
        return store_and_report(
            settings, model, request.replace, study, bags.left_out, results, out, reporter
        )
