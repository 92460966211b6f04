"""Taking a cohort's tables into the catalog."""

import shutil
from pathlib import Path

from fastapi import UploadFile
from pydantic import ConfigDict, Field

from milscope.catalog.parts import locked_slides
from milscope.catalog.removals import RemovalKind, removal
from milscope.catalog.tables import CohortRecord, new_id
from milscope.schemas.cohorts import CohortName
from milscope.schemas.table_options import TableOptions
from milscope.storage.atomic import publish
from milscope.storage.free_space import require_room
from milscope.storage.registered_slides import registered_path
from milscope.storage.scratch import scratch_folder
from milscope_service.ingest.new_slides import display_name
from milscope_service.resources.cohort_reading import read_against_catalog
from milscope_service.resources.matching import record_matches
from milscope_service.service import Service

_LONGEST_NAME_BYTES = 200
_UNDO_SECONDS = 600


class CohortForm(TableOptions):
    model_config = ConfigDict(extra="forbid")

    table: UploadFile = Field(description="CSV, TSV or xlsx: a row for each slide, or for each patient.")
    name: CohortName | None = Field(None, description="By default, the table's own.")
    slide_table: UploadFile | None = Field(None, description="The patient of each slide.")
    features: str | None = Field(
        None, max_length=4096, description="Feature files in a folder that the operator lists."
    )


def add_cohort(service: Service, form: CohortForm) -> str:
    if form.features:
        registered_path(service.settings, form.features)
    require_room(service.settings, sum(it.size or 0 for it in (form.table, form.slide_table) if it))
    record = CohortRecord(
        id=new_id(),
        features=form.features,
        options=form.model_dump(include=set(TableOptions.model_fields), exclude_none=True),
        corrections={},
    )
    folder, undo = service.folder.cohort(record.id), removal(RemovalKind.COHORT, record.id, _UNDO_SECONDS)
    with scratch_folder(service.folder) as staged:
        record.table_name = _save(form.table, staged / "table")
        record.slide_table_name = (
            _save(form.slide_table, staged / "slide_table") if form.slide_table else None
        )
        record.name = form.name or Path(record.table_name).stem
        with service.catalog.transaction() as session:
            session.add(undo)  # carried out if this process dies before the cohort is recorded
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        publish(staged, folder)
    try:
        slide_ids = read_against_catalog(service, record, record.options, read_labels=None).inputs.slide_ids
    except Exception:
        shutil.rmtree(folder)
        raise
    with service.catalog.transaction() as session:
        present = locked_slides(session, list(slide_ids.values()))
        session.delete(undo)
        session.add(record)
        session.flush()
        record_matches(
            session, record.id, {it: id_ for it, id_ in slide_ids.items() if id_ in present}, fix=False
        )
    return record.id


def _save(upload: UploadFile, folder: Path) -> str:
    """Save the file under its own name, which messages and reports show, and return that."""
    shown = display_name(upload.filename or "table.csv")
    name = shown.encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").lstrip(".") or "table.csv"
    folder.mkdir()
    with (folder / name).open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return name
