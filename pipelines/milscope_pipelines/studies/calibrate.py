"""Calibrates a model on labelled slides, and records their tissue as the kind that it knows."""

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import read_cohort_for
from milscope.cohorts.leaks import check_no_copies, check_not_learned_from, describe_training_data
from milscope.cohorts.problems import Problems
from milscope.progress import Reporter
from milscope.settings import Settings
from milscope_models.slide_model import SlideModel
from milscope_models.training.fit import fit_to_reference_slides
from milscope_pipelines.studies.bags import cohort_bags, labelled_bags
from milscope_pipelines.studies.checks import Checker


def calibrate_model(
    settings: Settings, files: CohortFiles, model: SlideModel, reporter: Reporter
) -> tuple[SlideModel, int]:
    """Return the calibrated model, and how many slides it saw. Rows whose split is test are left out."""
    card, problems = model.card, Problems()
    cohort = read_cohort_for(card, files, problems, is_for_testing=False)
    for note in cohort.notes:
        reporter.note(note)
    checker = Checker(files.declared, problems, reporter)
    checker.for_model(cohort.entries, card)
    problems.refuse_if_any(files.table)
    digests = checker.digests(cohort.entries, needs_positions=False)
    check_no_copies(digests, problems)
    check_not_learned_from(digests, card.training_data, problems)
    problems.refuse_if_any(files.table)
    with cohort_bags(settings, card.features, files, digests, reporter) as bags:
        entries = bags.enough_of(cohort.entries)
        labelled, seen = labelled_bags(entries, cohort.per, bags), describe_training_data(entries, digests)
        return fit_to_reference_slides(model, labelled, seen), len(entries)
