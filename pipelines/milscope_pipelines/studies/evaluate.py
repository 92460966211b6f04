"""`milscope.evaluate`: scores a stored model on slides that it has not learned from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import read_cohort_for
from milscope.cohorts.leaks import Digests, check_no_copies, check_no_leaks, without_the_training_set
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry, Per, samples_of
from milscope.cohorts.splits import SITE_FOLDS, TEST, cross_validation
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, reporting
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope.settings import Settings
from milscope.storage.model_store import default_model
from milscope_pipelines.analyse.analyser import load_model
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.arguments import PathLike
from milscope_pipelines.studies.bags import Bags, cohort_bags
from milscope_pipelines.studies.checks import Checker
from milscope_pipelines.studies.keywords import CohortKeywords, cohort_files, optional_path
from milscope_pipelines.studies.report.building import Study, build_report
from milscope_pipelines.studies.report.folder import check_report_folder, held_out_results
from milscope_pipelines.studies.report.writing import WrittenReport, write_report
from milscope_pipelines.studies.scoring import Scorer
from milscope_pipelines.studies.truth import Truth, read_truth


@dataclass(frozen=True)
class Evaluation:
    """The plan of an evaluation, which is made before any slide is embedded."""

    model: ModelFiles
    files: CohortFiles
    per: Per
    basis: str
    digests: Digests  # of the slides to score
    truths: dict[Entry, Truth]


def evaluate(
    table: PathLike,
    *,
    model: str | None = None,
    truth: PathLike | None = None,
    out: PathLike | None = None,
    progress: bool | Reporter = True,
    **keywords: Unpack[CohortKeywords],
) -> WrittenReport:
    """Score a model on the slides of a table, and write a report of it in `out`.

    The keywords are the options of `milscope evaluate`, which docs/training.md describes.
    """
    files = cohort_files(table, keywords)
    with reporting(progress) as reporter:
        return evaluate_model(Settings(), files, model, optional_path(truth), optional_path(out), reporter)


def evaluate_model(
    settings: Settings,
    files: CohortFiles,
    name: str | None,
    truth: Path | None,
    out: Path | None,
    reporter: Reporter,
) -> WrittenReport:
    name = name or default_model(settings)
    out = out or Path("reports") / f"{name}-on-{files.table.stem}"
    model = ModelFiles.read(settings, name)
    check_report_folder(out)
    plan = plan_evaluation(model, files, truth, reporter)
    with cohort_bags(settings, load_model(model).card.features, files, plan.digests, reporter) as bags:
        return score_and_report(plan, bags, out, reporter)


def plan_evaluation(
    model: ModelFiles, files: CohortFiles, truth: Path | None, reporter: Reporter
) -> Evaluation:
    card, problems = load_model(model).card, Problems()
    cohort = read_cohort_for(card, files, problems, is_for_testing=True)
    for note in cohort.notes:
        reporter.note(note)
    entries, checker = cohort.entries, Checker(files.declared, problems, reporter)
    checker.for_model(entries, card)
    truths = (
        read_truth(truth, entries, card.classes, card.negative_class, problems, reporter) if truth else {}
    )
    problems.refuse_if_any(files.table)

    digests = checker.digests(entries, needs_positions=truth is not None)
    check_no_copies(digests, problems)
    digests, basis = _test_slides(digests, card, files.table.name, problems, reporter)
    problems.refuse_if_any(files.table)
    if "linear" not in card.heads:
        reporter.note("The model has no linear head, and its training features are not here: so no baseline.")
    return Evaluation(model, files, cohort.per, basis, digests, truths)


def score_and_report(plan: Evaluation, bags: Bags, out: Path, reporter: Reporter) -> WrittenReport:
    model, entries = load_model(plan.model), bags.any_of(list(plan.digests))
    with held_out_results(out, list(bags)) as results:
        samples = samples_of(entries, plan.per)
        tested = Scorer(model, TEST, bags).score(samples, plan.truths, results, reporter.report)
        guess_folds = [
            fold for fold in cross_validation(entries, SITE_FOLDS, 0) if fold.test and fold.learning
        ]
        study = Study(model.card, plan.files, plan.basis, plan.per, tested, site_guess_folds=guess_folds)
        return write_report(build_report(study, bags.left_out, reporter.notes), study, results, out)


def _test_slides(
    digests: Digests, card: ModelCard, table: str, problems: Problems, reporter: Reporter
) -> tuple[Digests, str]:
    """Return the slides to score, and a sentence that says which they are."""
    seen = card.training_data or TrainingData(description="")
    if not seen.slide_sha256s:
        reporter.note(
            "The model does not record its training slides, so none could be recognised among these."
        )
    if any(entry.split == "test" for entry in digests):
        basis = f"Scored on the rows of {table} whose split is test."
    elif len(held_out := without_the_training_set(digests, seen)) < len(digests):
        if not held_out:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{card.name} learned from every slide of {table}, so none is a test. Its training report "
                "has the cross-validated scores. To test it further, give a table of other patients.",
            )
        basis = f"{table} trained this model: scored on the rows that it did not learn from."
        digests = held_out
    else:
        basis = f"Scored on the slides of {table}."
    check_no_leaks(digests, seen, problems)
    return digests, basis
