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
from milscope.catalog.tables import RemovalRecord, SlideRecord
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked


class RemovalKind(StrEnum):
    RESULTS = "results"  # by slide id, with what a crash left of its upload
    CACHE = "cache"  # by slide id
    PIXELS = "pixels"  # by content, unless a slide still needs them
    FEATURES = "features"  # by content, unless a slide still needs them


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
                _erase_unless_needed(
                    catalog, catalog.folder.pixels(record.key), sha256=record.key, registered=False
                )
            case RemovalKind.FEATURES:
                _erase_unless_needed(catalog, catalog.folder.features(record.key), sha256=record.key)
        with catalog.statements() as session:
            session.execute(sa.delete(RemovalRecord).filter_by(id=record.id))


def _erase_unless_needed(catalog: Catalog, path: Path, **slide: object) -> None:
    with content_locked(catalog.folder), catalog.statements() as session:
        if session.scalar(sa.select(SlideRecord.id).filter_by(**slide).limit(1)) is None:
            _erase(path)


def _erase(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)  # a worker may be writing there, or another thread erasing
    if path.exists():
        shutil.rmtree(path)
