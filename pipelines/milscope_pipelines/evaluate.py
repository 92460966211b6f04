"""Scores a stored model on slides that it has not learned from."""

from contextlib import closing
from pathlib import Path

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import read_labels, spelled_as
from milscope.cohorts.leaks import copies, leaks, without_the_training_set
from milscope.cohorts.problems import refuse_if_any
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter
from milscope.schemas.model_card import TrainingData
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_models.slide_model import SlideModel
from milscope_pipelines.cohort.bags import CohortBags
from milscope_pipelines.cohort.checks import Checker
from milscope_pipelines.cohort.scoring import score_slides
from milscope_pipelines.cohort.truth import read_truth
from milscope_pipelines.report.building import build_report
from milscope_pipelines.report.schema import Report
from milscope_pipelines.report.writing import make_folder, write_report


def evaluate_model(
    settings: Settings, files: CohortFiles, name: str, truth: Path | None, out: Path, reporter: Reporter
) -> Report:
    model = SlideModel.load(ModelStore(DataFolder(settings.data_dir)).path(name))
    card, table = model.card, files.table.name
    problems: list[str] = []
    checker = Checker(files.declared, problems, reporter)
    entries = read_labels(files, problems)
    test_rows = [entry for entry in entries if entry.split == "test"]
    entries = spelled_as(test_rows or entries, card.classes, problems)
    checker.for_model(entries, card)
    truths = (
        read_truth(truth, entries, card.classes, card.negative_class, problems, reporter) if truth else {}
    )
    refuse_if_any(problems, files.table)

    digests = checker.digests(entries, needs_positions=truth is not None)
    problems += copies(digests)
    seen = card.training_data or TrainingData(description="")
    if not seen.slide_sha256s:
        reporter.note(
            "The model does not record its training slides, so none could be recognised among these."
        )
    if test_rows:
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
    problems += leaks(digests, seen)
    refuse_if_any(problems, files.table)

    make_folder(out)
    with closing(CohortBags(settings, card.features, files.declared, digests, reporter)) as bags:
        scored = score_slides(model, list(digests), bags, truths)
    report = build_report(card, files.table, basis, scored, bags.left_out, reporter.notes)
    write_report(report, scored, out)
    return report
