"""From a label table to a stored model and an honest report of it."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from milscope.cohorts.labels import Entry
from milscope.cohorts.leaks import describe_training_data
from milscope.cohorts.problems import refuse_if_any
from milscope.cohorts.splits import Division, cross_validation, divide, shortages
from milscope.progress import Reporter
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_models.slide_model import SlideModel
from milscope_models.training.bags import LabelledBag
from milscope_models.training.fit import FittedModel, fit_model
from milscope_pipelines.cohort.bags import CohortBags
from milscope_pipelines.cohort.scoring import Scored, score_slides
from milscope_pipelines.cohort.training_plan import Plan, TrainingRequest, plan_training
from milscope_pipelines.report.building import Answers, build_report
from milscope_pipelines.report.schema import CrossValidation, Report, Training
from milscope_pipelines.report.writing import make_folder, write_report


def train_model(settings: Settings, request: TrainingRequest, out: Path, reporter: Reporter) -> Report:
    store = ModelStore(DataFolder(settings.data_dir))
    store.check_name(request.name, replace=request.replace)
    plan = plan_training(request, reporter)
    make_folder(out)
    with closing(
        CohortBags(settings, plan.card.features, request.files.declared, plan.digests, reporter)
    ) as bags:
        model, training, scored = _fit_and_score(plan, request, bags, reporter)
    basis = _basis(plan, request)
    report = build_report(
        model.card, request.files.table, basis, scored, bags.left_out, reporter.notes, training
    )
    metrics = _metrics(report, "test" if plan.test else "cross_validated")
    with store.adding(request.name, replace=request.replace) as folder:
        model.with_card(metrics=metrics).save(folder)
        report = report.model_copy(update={"model": SlideModel.load(folder).card})
    write_report(report, scored, out)
    return report


def _fit_and_score(
    plan: Plan, request: TrainingRequest, bags: CohortBags, reporter: Reporter
) -> tuple[SlideModel, Training, list[Scored]]:
    classes, seed = plan.card.classes, request.options.seed
    reporter.say(f"Getting the features of {len(plan.learning)} slides.")
    labelled = bags.labelled(plan.learning, classes)
    # Divided again, since some slides may have been left out.
    final = divide(list(labelled), plan.test, seed)
    folds = cross_validation(list(labelled), request.folds, seed) if request.folds else []
    refuse_if_any(list(shortages(final, folds, classes)), request.files.table)

    by_fold = []
    for number, fold in enumerate(folds, start=1):
        fitted = _fit(f"Fold {number} of {len(folds)}", plan, fold, labelled, request, reporter)
        by_fold.append(score_slides(fitted.model, fold.test, bags, plan.truths))
    scored = [slide for fold_scores in by_fold for slide in fold_scores]
    across_folds = None
    if folds:
        each = [Answers(fold_scores, classes).scores() for fold_scores in by_fold]
        across_folds = CrossValidation(pooled=Answers(scored, classes).scores(), folds=each)

    fitted = _fit("The model", plan, final, labelled, request, reporter)
    if final.test:
        reporter.say(f"Scoring {len(final.test)} test slides.")
        scored = score_slides(fitted.model, final.test, bags, plan.truths)
    names = {part: [entry.name for entry in entries] for part, entries in vars(final).items()}
    training = Training(
        options=request.options, slides=names, curves=fitted.curves, cross_validation=across_folds
    )
    seen = describe_training_data(list(labelled), {entry: plan.digests[entry] for entry in plan.learning})
    return fitted.model.with_card(training_data=seen), training, scored


def _fit(
    title: str,
    plan: Plan,
    division: Division,
    labelled: Mapping[Entry, LabelledBag],
    request: TrainingRequest,
    reporter: Reporter,
) -> FittedModel:
    reporter.say(
        f"{title}: fitting to {len(division.train)} slides, validating on {len(division.validation)}."
    )
    # In the order of their content, so that neither row order nor file names change a seeded run.
    train, validation = (
        [labelled[entry] for entry in sorted(part, key=plan.digests.__getitem__)]
        for part in (division.train, division.validation)
    )
    return fit_model(plan.card, [*train, *validation], request.options, reporter.report)


def _basis(plan: Plan, request: TrainingRequest) -> str:
    table = request.files.table.name
    if not plan.test:
        return (
            f"Cross-validated in {request.folds} folds of the patients of {table}. "
            "The saved model was then fitted to all of them."
        )
    how = "whose split is test" if plan.test[0].split == "test" else "that were held out by patient"
    return f"Scored on the rows of {table} {how}. They played no part in training."


def _metrics(report: Report, prefix: str) -> dict[str, float]:
    estimates = {"auc": report.scores.auc, "macro_f1": report.scores.macro_f1}
    estimates |= {f"{head}_auc": scores.auc for head, scores in report.heads.items()}
    metrics = {"slides": float(report.scores.slides)}
    metrics |= {name: round(estimate.value, 4) for name, estimate in estimates.items() if estimate}
    return {f"{prefix}_{name}": value for name, value in metrics.items()}
