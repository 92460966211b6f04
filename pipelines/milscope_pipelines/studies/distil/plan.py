"""Which slides a copy learns from and which test it, settled before any is embedded."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import read_whole_cohort_for, spelled_as
from milscope.cohorts.leaks import Digests, check_no_copies, check_no_leaks, groups_unseen
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry, Per
from milscope.cohorts.splits import HELD_OUT_SHARE, TEST, Fold, set_test_aside, shortages
from milscope.progress import Reporter
from milscope.schemas.base import Schema
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope_pipelines.studies.checks import Checker, are_feature_files
from milscope_pipelines.studies.truth import Truth, read_truth

DEFAULT_STEPS = 3000


class DistilOptions(Schema):
    seed: int = Field(0, ge=0, le=2**31)
    steps: int = Field(DEFAULT_STEPS, ge=1, le=10**6)  # of the encoder's training


@dataclass(frozen=True)
class DistilRequest:
    files: CohortFiles
    model: str  # the original
    name: str
    options: DistilOptions
    out: Path | None = None
    truth: Path | None = None
    replace: bool = False


@dataclass(frozen=True)
class Plan:
    fold: Fold
    is_test_unseen: bool  # by the original
    per: Per
    digests: Digests
    truths: dict[Entry, Truth]


def plan_distilling(request: DistilRequest, original: ModelCard, reporter: Reporter) -> Plan:
    files, problems = request.files, Problems()
    cohort = read_whole_cohort_for(original, files, problems)
    for note in cohort.notes:
        reporter.note(note)
    entries = spelled_as(cohort.entries, original.classes, problems)
    checker = Checker(files.declared, problems, reporter)
    has_feature_files = bool(entries) and are_feature_files(entries)
    if has_feature_files and not (files.slide_folders and original.features.tile_um):
        problems.add(
            "A copy learns from pixels. Feature files can stand in for the original's encoder only with "
            "`slides`, and only if the original knows the size of its tiles."
        )
        problems.refuse_if_any(files.table)
    checker.for_model(entries, original)
    problems.refuse_if_any(files.table)
    digests = checker.digests(entries, needs_positions=has_feature_files or request.truth is not None)
    check_no_copies(digests, problems)
    problems.refuse_if_any(files.table)

    seen = original.training_data or TrainingData(description="")
    if not seen.slide_sha256s:
        reporter.note(
            "The original does not record its training slides, so some may be among the test slides."
        )
    test, unseen = [entry for entry in entries if entry.split == "test"], groups_unseen(digests, seen)
    if test:
        check_no_leaks({entry: digests[entry] for entry in test}, seen, problems)
    elif 0 < len(unseen) <= 2 * HELD_OUT_SHARE * len(entries):  # as in the table that trained the original
        test = unseen
    else:
        test = set_test_aside(unseen or entries, False, request.options.seed).test
    held_out = set(test)
    fold = Fold(TEST, [entry for entry in entries if entry not in held_out], test)
    for shortage in shortages([fold], original.task, original.classes):
        problems.add(shortage)
    if not test:
        problems.add("No slide is left to test the copy on. Give some rows the split test.")
    truths = {}
    if request.truth:
        truths = read_truth(
            request.truth, test, original.classes, original.negative_class, problems, reporter
        )
    problems.refuse_if_any(files.table)
    return Plan(fold, bool(unseen), cohort.per, digests, truths)
