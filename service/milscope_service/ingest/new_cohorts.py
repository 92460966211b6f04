"""Taking a cohort's tables into the catalog."""

import shutil
from pathlib import Path

import sqlalchemy as sa
from fastapi import UploadFile
from pydantic import ConfigDict, Field

from milscope.catalog.parts import UNFINISHED, locked_slides
from milscope.catalog.removals import RemovalKind, removal
from milscope.catalog.tables import CohortRecord, JobRecord, new_id
from milscope.cohorts.problems import Problems
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema
from milscope.schemas.cohorts import CohortName
from milscope.schemas.table_options import TableOptions
from milscope.storage.atomic import atomic_file, publish
from milscope.storage.free_space import require_room
from milscope.storage.registered_slides import registered_path
from milscope.storage.scratch import scratch_folder
from milscope_service.ingest.new_slides import display_name
from milscope_service.resources.cohort_reading import read_against_catalog, readable_columns
from milscope_service.resources.cohort_tables import table_paths, tables_locked
from milscope_service.resources.cohorts import find_cohort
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


class TablesForm(Schema):
    model_config = ConfigDict(extra="forbid")

    table: UploadFile | None = None
    slide_table: UploadFile | None = None


def replace_tables(service: Service, cohort_id: str, form: TablesForm) -> None:
    """Put new tables in place of a cohort's own. Its options, corrections and studies are kept."""
    uploads: dict[str, UploadFile] = {part: upload for part, upload in form if upload}
    require_room(service.settings, sum(upload.size or 0 for upload in uploads.values()))
    with scratch_folder(service.folder) as staged, tables_locked(service.folder):
        with service.catalog.statements() as session:
            record = find_cohort(session, cohort_id)
        if not uploads:
            raise MilscopeError(ErrorCode.INVALID_INPUT, "Send a new `table`, a new `slide_table`, or both.")
        old = {path.parent.name: path for path in table_paths(service.folder, record)}
        new = {part: staged / part / _save(upload, staged / part) for part, upload in uploads.items()}
        paths, options = old | new, TableOptions.model_validate(record.options)
        files = CohortFiles(paths["table"], slide_table=paths.get("slide_table"), options=options)
        readable_columns(files, Problems())  # refuses a bad file
        with service.catalog.transaction() as session:
            record = find_cohort(session, cohort_id, lock=True)
            studies = sa.select(JobRecord.id).filter_by(cohort_id=cohort_id)
            if session.scalar(studies.where(JobRecord.status.in_(UNFINISHED)).limit(1)):
                message = "A run is reading this table. Wait for it to end, or cancel it."
                raise MilscopeError(ErrorCode.CONFLICT, message)
            for part, path in new.items():
                target = service.folder.cohort(cohort_id) / part / path.name
                target.parent.mkdir(exist_ok=True)
                with atomic_file(target) as partial:
                    shutil.copyfile(path, partial)
                setattr(record, f"{part}_name", path.name)
            record.revision += 1
        for part in old.keys() & new.keys():
            if old[part].name != new[part].name:
                old[part].unlink()


def _save(upload: UploadFile, folder: Path) -> str:
    """Save the file under its own name, which messages and reports show, and return that."""
    shown = display_name(upload.filename or "table.csv")
    name = shown.encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").lstrip(".") or "table.csv"
    folder.mkdir()
    with (folder / name).open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return name
