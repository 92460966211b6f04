"""Labelled slides that calibrate a model and show it what its tissue looks like."""

from contextlib import closing

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import read_labels, spelled_as
from milscope.cohorts.leaks import copies, describe_training_data, learned_from
from milscope.cohorts.problems import refuse_if_any
from milscope.progress import Reporter
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope.settings import Settings
from milscope_models.training.bags import LabelledBag
from milscope_pipelines.cohort.bags import CohortBags
from milscope_pipelines.cohort.checks import Checker


def reference_bags(
    settings: Settings, files: CohortFiles, card: ModelCard, reporter: Reporter
) -> tuple[list[LabelledBag], TrainingData]:
    """Rows whose split is test are left for `evaluate`."""
    problems: list[str] = []
    checker = Checker(files.declared, problems, reporter)
    entries = [entry for entry in read_labels(files, problems) if entry.split != "test"]
    entries = spelled_as(entries, card.classes, problems)
    checker.for_model(entries, card)
    refuse_if_any(problems, files.table)
    digests = checker.digests(entries, needs_positions=False)
    refuse_if_any([*problems, *copies(digests), *learned_from(digests, card.training_data)], files.table)
    with closing(CohortBags(settings, card.features, files.declared, digests, reporter)) as bags:
        labelled = bags.labelled(entries, card.classes)
    return list(labelled.values()), describe_training_data(list(labelled), digests)
