"""The record of what must be erased outside the catalog. The gateway carries it out.

A removal is recorded in the transaction that makes it necessary, and struck off once it is done, so a crash
only delays it. Nothing is erased merely because the catalog does not list it: the catalog may be the wrong
one, and `milscope train` stores features too.
"""

import time
from contextlib import AbstractContextManager
from enum import StrEnum

import sqlalchemy as sa

from milscope.catalog.database import Catalog
from milscope.catalog.tables import RemovalRecord
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked


class RemovalKind(StrEnum):
    RESULTS = "results"  # by slide id, with what a crash left of its upload
    CACHE = "cache"  # by slide id
    PIXELS = "pixels"  # by content, unless a slide still needs them
    FEATURES = "features"  # likewise, and only once no process holds them
    COPY = "copy"  # by S3 address, unless a slide still has it. The bucket itself is never touched.
    COHORT = "cohort"  # its tables, by its id
    NAMES = "names"  # by cohort id: the names of deleted slides, from its tables
    STUDY = "study"  # by job id, once it has ended: its working files, and all about slides that are deleted


def removal(kind: RemovalKind, key: str, after_seconds: float = 0) -> RemovalRecord:
    return RemovalRecord(kind=kind, key=key, due_at=time.time() + after_seconds if after_seconds else 0)


def content_locked(folder: DataFolder) -> AbstractContextManager[None]:
    """Keeps content from being erased while a new slide comes to share it."""
    return locked(folder.catalog / "content.lock")


def count_overdue_removals(catalog: Catalog) -> int:
    with catalog.statements() as session:
        return session.execute(sa.select(sa.func.count(RemovalRecord.failed_at))).scalar_one()
