"""Carries out the catalog's removals, each by itself, so that one that fails stops no other."""

import logging
import shutil
import time
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import undefer

from milscope.catalog.database import Catalog
from milscope.catalog.removals import RemovalKind, content_locked
from milscope.catalog.scope import Scope
from milscope.catalog.study_inputs import StudyInputs
from milscope.catalog.tables import CohortRecord, JobRecord, RemovalRecord, SlideRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.reports.study_folder import NEW_MODEL, erase_slides
from milscope.schemas.api import Status
from milscope.storage.buckets import copy_folder
from milscope.storage.locks import locked
from milscope.storage.scratch import held_features
from milscope_service.resources.cohort_tables import erase_deleted_names, tables_locked
from milscope_service.resources.records import project_of
from milscope_service.service import Service

RETRY_SECONDS = 5


def carry_out_removals(service: Service) -> None:
    service = service.within(Scope())  # a slide of any project may still need a file
    with service.catalog.statements() as session:
        records = list(session.scalars(sa.select(RemovalRecord).where(RemovalRecord.due_at <= time.time())))
    cache_answers = True
    for record in records:
        try:
            if record.kind == RemovalKind.CACHE:
                # Each try takes a second while Redis is frozen.
                if not (cache_answers := cache_answers and service.cache.forget(record.key)):
                    raise MilscopeError(ErrorCode.UNAVAILABLE, "Redis does not answer.")
            elif not _carry_out(service, RemovalKind(record.kind), record.key):
                continue
            outcome: sa.Delete | sa.Update = sa.delete(RemovalRecord)
        except Exception:
            if record.failed_at is None:
                fields = {"kind": record.kind, "key": "" if record.kind == RemovalKind.COPY else record.key}
                logging.getLogger("milscope.maintenance").exception("erasure failed", extra=fields)
            now = time.time()
            outcome = sa.update(RemovalRecord).values(
                failed_at=record.failed_at or now, due_at=now + RETRY_SECONDS
            )
        with service.catalog.statements() as session:
            session.execute(outcome.filter_by(id=record.id))


def _carry_out(service: Service, kind: RemovalKind, key: str) -> bool:
    """Return False if the removal must wait for work that is under way."""
    catalog, folder = service.catalog, service.folder
    match kind:
        case RemovalKind.RESULTS:
            erase(folder.results(key))
            erase(folder.uploads / key)
        case RemovalKind.PIXELS:
            with content_locked(folder):
                if not _is_needed(catalog, sha256=key, registered=False):
                    erase(folder.pixels(key))
        case RemovalKind.FEATURES:
            return erase_features(catalog, key)
        case RemovalKind.COPY:
            if not _is_needed(catalog, path=key):
                erase(copy_folder(folder.root, key))
        case RemovalKind.COHORT:
            with tables_locked(folder):
                erase(folder.cohort(key))
        case RemovalKind.NAMES:
            if project := project_of(service, CohortRecord, key):
                erase_deleted_names(service.in_project(project), key)
        case RemovalKind.STUDY:
            return _tidy_study(catalog, key)
    return True


def erase_features(catalog: Catalog, sha256: str) -> bool:
    """Return False if a process holds them, so that the removal must be tried again later."""
    with content_locked(catalog.folder):
        if _is_needed(catalog, sha256=sha256):
            return True
        with held_features(catalog.folder) as held:
            if sha256 not in held:
                erase(catalog.folder.features(sha256))
            return sha256 not in held


def _tidy_study(catalog: Catalog, job_id: str) -> bool:
    """Return False if the study has not ended yet."""
    with catalog.statements() as session:
        status = session.scalar(sa.select(JobRecord.status).filter_by(id=job_id))
    if status and not Status(status).has_ended:
        return False
    with locked(catalog.folder.catalog / "studies.lock"), catalog.statements() as session:
        job = session.get(JobRecord, job_id, options=[undefer(JobRecord.attachment)])
        if job is None:
            erase(catalog.folder.results(job_id))
            return True
        inputs = StudyInputs.model_validate_json(str(job.attachment))
        ids = inputs.slide_ids
        kept = set(session.scalars(sa.select(SlideRecord.id).where(SlideRecord.id.in_(ids.values()))))
        deleted = {name for name, slide_id in ids.items() if slide_id not in kept}
        final = catalog.folder.result(job_id, job_id, job.attempts)
        if job.status == Status.SUCCEEDED and final.exists():
            for working_folder in {*final.parent.iterdir(), final / NEW_MODEL} - {final}:
                erase(working_folder)
            if deleted:
                erase_slides(final, deleted)
        else:
            erase(final.parent)
        # Last, so that the erasing is taken up again after a crash.
        files = {name: file for name, file in inputs.files.items() if name not in deleted}
        left = inputs.model_copy(update={"files": files, "corrections": {}, "deleted": []}).model_dump_json()
        session.execute(sa.update(JobRecord).filter_by(id=job_id).values(attachment=left))
    return True


def _is_needed(catalog: Catalog, **slide: object) -> bool:
    with catalog.statements() as session:
        return session.scalar(sa.select(SlideRecord.id).filter_by(**slide).limit(1)) is not None


def erase(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)  # a worker may be writing there, or another thread erasing
    if path.exists():
        shutil.rmtree(path)
