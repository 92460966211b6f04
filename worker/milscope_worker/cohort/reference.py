"""Labelled slides that calibrate a model and show it what its tissue looks like."""

from contextlib import closing

from milscope.schemas.model_card import ModelCard, TrainingData
from milscope.settings import Settings
from milscope_models.training.bags import LabelledBag
from milscope_worker.cohort.bags import CohortBags
from milscope_worker.cohort.checks import Checker
from milscope_worker.cohort.inputs import CohortFiles, Voice
from milscope_worker.cohort.labels import read_labels, spelled_as
from milscope_worker.cohort.leaks import copies, describe_training_data, learned_from
from milscope_worker.cohort.problems import refuse_if_any


def reference_bags(
    settings: Settings, files: CohortFiles, card: ModelCard, voice: Voice
) -> tuple[list[LabelledBag], TrainingData]:
    """Rows whose split is test are left for `evaluate`."""
    problems: list[str] = []
    checker = Checker(files.declared, problems, voice)
    entries = [entry for entry in read_labels(files, problems) if entry.split != "test"]
    entries = spelled_as(entries, card.classes, problems)
    checker.for_model(entries, card)
    refuse_if_any(problems, files.table)
    digests = checker.digests(entries, needs_positions=False)
    refuse_if_any([*problems, *copies(digests), *learned_from(digests, card.training_data)], files.table)
    with closing(CohortBags(settings, card.features, files.declared, digests, voice)) as bags:
        labelled = bags.labelled(entries, card.classes)
    return list(labelled.values()), describe_training_data(list(labelled), digests)
