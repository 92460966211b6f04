"""Steps that training and distilling share: checks before the work, and storing the model after it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from milscope.cohorts.samples import Entry
from milscope.cohorts.study_folder import NEW_MODEL
from milscope.progress import Reporter
from milscope.schemas.base import Notice
from milscope.schemas.model_card import TrainingData
from milscope.settings import Settings
from milscope.storage.atomic import atomic_folder
from milscope.storage.data_folder import DataFolder
from milscope.storage.free_space import require_space
from milscope.storage.model_store import ModelStore
from milscope_models.slide_model import SlideModel
from milscope_pipelines.studies.report.building import Study, build_report
from milscope_pipelines.studies.report.folder import HeldOutResults, check_report_folder
from milscope_pipelines.studies.report.wording import with_findings
from milscope_pipelines.studies.report.writing import WrittenReport, write_report

MODEL_BYTES = 50_000_000  # more than a default model takes with the widest encoder's features


def check_room(
    settings: Settings, name: str, replace: bool, out: Path, tile_counts: Sequence[int] = ()
) -> None:
    """Refuse a name that is taken, or a disk that is full, before the long work."""
    data_folder = DataFolder(settings.data_dir)
    ModelStore(data_folder).check_name(name, replace=replace)
    advice = "Set MILSCOPE_DATA_DIR to a folder that you can write to."
    require_space(data_folder.models, MODEL_BYTES, "The model", advice)
    check_report_folder(out, tile_counts)


def with_inherited(own: TrainingData, inherited: TrainingData | None, source: str) -> TrainingData:
    """Add the slides that a model learned from indirectly, through its original or its compact encoder."""
    if inherited is None:
        return own
    return own.model_copy(
        update={
            "description": f"{own.description} Through {source}: {inherited.description}",
            "slide_sha256s": sorted({*own.slide_sha256s, *inherited.slide_sha256s}),
            "patient_sha256s": sorted({*own.patient_sha256s, *inherited.patient_sha256s}),
        }
    )


def store_and_report(
    settings: Settings,
    model: SlideModel,
    replace: bool,
    study: Study,
    left_out: Mapping[Entry, Notice],
    results: HeldOutResults,
    out: Path,
    reporter: Reporter,
) -> WrittenReport:
    """Store the model, with its report's main figures on its card, and write that report."""
    reporter.report("writing the report", 0, 1)
    report = build_report(study, left_out, reporter.notes)
    card = with_findings(model.card, report)
    # A worker adds its model to the store only when the job succeeds.
    with (
        atomic_folder(out / NEW_MODEL)
        if study.files.is_on_service
        else ModelStore(DataFolder(settings.data_dir)).adding(card.name, replace=replace)
    ) as folder:
        SlideModel(card, model.network).save(folder)
        report = report.model_copy(update={"model": SlideModel.load(folder).card})
    return write_report(report, study, results, out)
