"""Erasing what lies outside the catalog.

A removal is recorded in the transaction that makes it necessary, and struck off once it is done, so a crash
only delays it. Nothing is erased merely because the catalog does not list it: the catalog may be the wrong
one, and `milscope train` stores features too.
"""

import shutil
import time
from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path

import sqlalchemy as sa

from milscope.catalog.cache import Cache
from milscope.catalog.database import Catalog
from milscope.catalog.tables import JobRecord, RemovalRecord, SlideRecord
from milscope.cohorts.study_folder import NEW_MODEL, StudyIndex, erase_slides
from milscope.schemas.api import Status
from milscope.storage.buckets import copy_folder
from milscope.storage.data_folder import DataFolder
from milscope.storage.feature_holds import held_features
from milscope.storage.locks import locked


class RemovalKind(StrEnum):
    RESULTS = "results"  # by slide id, with what a crash left of its upload
    CACHE = "cache"  # by slide id
    PIXELS = "pixels"  # by content, unless a slide still needs them
    FEATURES = "features"  # likewise, and only once no process holds them
    COPY = "copy"  # by S3 address, unless a slide still has it. The bucket itself is never touched.
    COHORT = "cohort"  # its tables, by its id
    STUDY = "study"  # by job id, once it has ended: its working files, and all about slides that are deleted


def removal(kind: RemovalKind, key: str, after_seconds: float = 0) -> RemovalRecord:
    return RemovalRecord(kind=kind, key=key, due_at=time.time() + after_seconds if after_seconds else 0)


def content_locked(folder: DataFolder) -> AbstractContextManager[None]:
    """Keeps content from being erased while a new slide comes to share it."""
    return locked(folder.catalog / "content.lock")


def carry_out_removals(catalog: Catalog, cache: Cache) -> None:
    due = sa.select(RemovalRecord).where(RemovalRecord.due_at <= time.time())
    with catalog.statements() as session:
        records = list(session.scalars(due))
    cache_answers = True
    for record in records:
        match RemovalKind(record.kind):
            case RemovalKind.CACHE:
                cache_answers = cache_answers and cache.forget(record.key)
                if not cache_answers:
                    continue
            case RemovalKind.RESULTS:
                _erase(catalog.folder.results(record.key))
                _erase(catalog.folder.uploads / record.key)
            case RemovalKind.PIXELS:
                with content_locked(catalog.folder):
                    if not _is_needed(catalog, sha256=record.key, registered=False):
                        _erase(catalog.folder.pixels(record.key))
            case RemovalKind.FEATURES:
                if not _erase_features(catalog, record.key):
                    continue
            case RemovalKind.COPY:
                if not _is_needed(catalog, path=record.key):
                    _erase(copy_folder(catalog.folder.root, record.key))
            case RemovalKind.COHORT:
                _erase(catalog.folder.cohort(record.key))
            case RemovalKind.STUDY:
                if not _tidy_study(catalog, record.key):
                    continue
        with catalog.statements() as session:
            session.execute(sa.delete(RemovalRecord).filter_by(id=record.id))


def _erase_features(catalog: Catalog, sha256: str) -> bool:
    """Return False if a process holds them, so that the removal must be tried again later."""
    with content_locked(catalog.folder):
        if _is_needed(catalog, sha256=sha256):
            return True
        with held_features(catalog.folder) as held:
            if sha256 not in held:
                _erase(catalog.folder.features(sha256))
            return sha256 not in held


def _tidy_study(catalog: Catalog, job_id: str) -> bool:
    """Return False if the study has not ended yet."""
    with catalog.statements() as session:
        job = session.get(JobRecord, job_id)
    if job and not Status(job.status).has_ended:
        return False
    with locked(catalog.folder.catalog / "studies.lock"):
        final = job and job.status == Status.SUCCEEDED and catalog.folder.result(job_id, job_id, job.attempts)
        if not final or not final.exists():
            _erase(catalog.folder.results(job_id))
            return True
        for working_folder in {*final.parent.iterdir(), final / NEW_MODEL} - {final}:
            _erase(working_folder)
        ids = {slide.slide: slide.slide_id for slide in StudyIndex.load(final).slides if slide.slide_id}
        with catalog.statements() as session:
            kept = set(session.scalars(sa.select(SlideRecord.id).where(SlideRecord.id.in_(ids.values()))))
        if deleted := {name for name, slide_id in ids.items() if slide_id not in kept}:
            erase_slides(final, deleted)
    return True


def _is_needed(catalog: Catalog, **slide: object) -> bool:
    with catalog.statements() as session:
        return session.scalar(sa.select(SlideRecord.id).filter_by(**slide).limit(1)) is not None


def _erase(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)  # a worker may be writing there, or another thread erasing
    if path.exists():
        shutil.rmtree(path)
