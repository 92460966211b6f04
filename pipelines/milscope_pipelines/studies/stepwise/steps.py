"""Train, evaluate and distil as four steps: plan, divide, fit each fold, and conclude.

They call what the commands call, in the same order. Each reads the folders of earlier steps and writes only
into its own, `out`, so a step that is killed can be taken again.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.feature_sources import FeatureSource
from milscope.cohorts.leaks import Digests
from milscope.cohorts.samples import Entry
from milscope.cohorts.study_folder import StudyIndex
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter
from milscope.schemas import cohorts as api
from milscope.schemas.base import Notice
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import Result
from milscope.schemas.training import TrainingOptions
from milscope.settings import Settings
from milscope_pipelines.analyse.analyser import load_model
from milscope_pipelines.analyse.feature_file import analyse_features
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.studies.bags import Bags, cohort_bags
from milscope_pipelines.studies.distil.copying import distil_model
from milscope_pipelines.studies.distil.plan import DistilOptions, DistilRequest, plan_distilling
from milscope_pipelines.studies.evaluate import Evaluation, plan_evaluation, score_and_report
from milscope_pipelines.studies.fits import Fit, plan_fits, run_fit, trained_study
from milscope_pipelines.studies.new_model import store_and_report
from milscope_pipelines.studies.report.folder import RESULTS, held_out_results
from milscope_pipelines.studies.stepwise.handover import hand_over, take_over
from milscope_pipelines.studies.stepwise.outcome import study_index, study_summary
from milscope_pipelines.studies.training_plan import Plan, TrainingRequest, plan_training


@dataclass(frozen=True)
class _Training:
    request: TrainingRequest
    plan: Plan


@dataclass(frozen=True)
class _Planned:
    work: _Training | Evaluation | DistilRequest
    files: CohortFiles
    spec: FeatureSpec
    digests: Digests
    notes: list[str]


@dataclass(frozen=True)
class _Divided:
    bags: Bags
    fits: list[Fit]
    notes: list[str]


def plan(
    settings: Settings,
    reporter: Reporter,
    options: api.TrainOptions | api.EvaluateOptions | api.DistilOptions,
    files: CohortFiles,
    annotations: dict[str, str],
    out: Path,
) -> dict[str, tuple[Path, float | None, str]]:
    """Return the slides to embed by name, each with its pixel size and digest."""
    work: _Training | Evaluation | DistilRequest
    # The worker checks a new model's name when it adds the model, so these requests may replace any.
    if isinstance(options, api.TrainOptions):
        tuning = options.model_dump(include=set(TrainingOptions.model_fields)) | {"device": settings.device}
        named = options.model_dump(include={"name", "description", "classes", "negative_class"})
        request = TrainingRequest(
            files, options=TrainingOptions(**tuning), annotations=annotations, replace=True, **named
        )
        work = _Training(request, plan_training(request, reporter))
        spec, digests = work.plan.card.features, work.plan.digests
    elif isinstance(options, api.EvaluateOptions):
        work = plan_evaluation(ModelFiles.read(settings, str(options.model)), files, None, reporter)
        spec, digests = load_model(work.model).card.features, work.digests
    else:
        tuned = DistilOptions(**options.model_dump(include={"seed", "steps"}, exclude_none=True))
        work = DistilRequest(files, options.model, options.name, tuned, replace=True)
        card = load_model(ModelFiles.read(settings, options.model)).card
        spec, digests = card.features, plan_distilling(work, card, reporter).digests
    hand_over(out, "plan", _Planned(work, files, spec, digests, reporter.notes))
    hand_over(out, "spec", spec)
    slides = {it.name: (it.source, it.mpp, str(digests[it])) for it in digests if isinstance(it.source, Path)}
    # The largest files first, so that no worker is left with one when the others are done.
    return dict(sorted(slides.items(), key=lambda slide: -slide[1][0].stat().st_size))


def divide(
    settings: Settings, reporter: Reporter, planned_in: Path, embedded: dict[str, Path | Notice], out: Path
) -> int:
    """Gather each slide's bag from its folder, or its failure. Return how many fits there are to make."""
    planned: _Planned = take_over(planned_in, "plan")
    reporter.notes += planned.notes

    def stored_bag(entry: Entry) -> Bag:
        if isinstance(outcome := embedded[entry.name], Notice):
            raise MilscopeError(ErrorCode(outcome.code), outcome.message)
        bag: Bag = take_over(outcome, "bag")
        return bag

    with cohort_bags(settings, planned.spec, planned.files, planned.digests, reporter, stored_bag) as bags:
        work = planned.work
        fits = plan_fits(work.plan, work.request, bags, reporter) if isinstance(work, _Training) else []
    hand_over(out, "bags", _Divided(bags, fits, reporter.notes))
    return len(fits)


def fit(
    settings: Settings, reporter: Reporter, planned_in: Path, divided_in: Path, index: int, out: Path
) -> None:
    training: _Training = take_over(planned_in, "plan").work
    divided: _Divided = take_over(divided_in, "bags")
    # The worker that planned may have another device.
    options = training.request.options.model_copy(update={"device": settings.device})
    with held_out_results(out, list(divided.bags)) as results:
        outcome = run_fit(divided.fits[index], training.plan, options, divided.bags, results, reporter.report)
        results.publish()
    hand_over(out, "fit", outcome)


def conclude(
    settings: Settings,
    reporter: Reporter,
    planned_in: Path,
    divided_in: Path,
    fitted_in: Sequence[Path],
    out: Path,
) -> tuple[api.StudySummary, StudyIndex]:
    """Write the report, the held-out results and any new model into `out`."""
    planned: _Planned = take_over(planned_in, "plan")
    divided: _Divided = take_over(divided_in, "bags")
    work, bags = planned.work, divided.bags
    if isinstance(work, DistilRequest):  # the original's features are stored by now
        written = distil_model(settings, replace(work, out=out), reporter)
    elif isinstance(work, Evaluation):
        written = score_and_report(work, bags, out, replace(reporter, notes=divided.notes))
    else:
        outcomes = [take_over(folder, "fit") for folder in fitted_in]
        model, study = trained_study(work.plan, work.request, divided.fits, outcomes)
        with held_out_results(out, list(bags)) as results:
            for result in (result for folder in fitted_in for result in folder.glob(f"{RESULTS}/*")):
                shutil.copytree(result, results.waiting / result.name)
            reporter.notes += divided.notes
            written = store_and_report(settings, model, True, study, bags.left_out, results, out, reporter)
    return study_summary(written), study_index(written, planned.digests)


def analyse_feature_file(
    settings: Settings, reporter: Reporter, model: ModelFiles, source: FeatureSource, declared: FeatureOptions
) -> Result:
    return analyse_features(model, source, declared, None, None).result
