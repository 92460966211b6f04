"""The catalog's tables. A change here needs a migration. Times are seconds since 1970."""

import time
import uuid
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


def new_id() -> str:
    return uuid.uuid4().hex


class Record(DeclarativeBase):
    type_annotation_map: ClassVar = {str: Text, float: Double, dict[str, Any]: JSON(none_as_null=True)}


class SlideRecord(Record):
    __tablename__ = "slides"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    folded_name: Mapped[str]  # for searching and sorting: SQLite ignores case in ASCII only
    registered: Mapped[bool]
    path: Mapped[str]  # absolute if registered, else relative to the data folder
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str | None] = mapped_column(index=True)
    newest_job_id: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=time.time, index=True)


class JobRecord(Record):
    __tablename__ = "jobs"
    __table_args__ = (Index("ix_jobs_queue", "status", "priority", "created_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    slide_id: Mapped[str] = mapped_column(ForeignKey("slides.id", ondelete="CASCADE"), index=True)
    model: Mapped[str]
    mpp: Mapped[float | None]
    precision: Mapped[str]
    priority: Mapped[int]

    status: Mapped[str] = mapped_column(default="queued")
    attempts: Mapped[int] = mapped_column(default=0)  # also the fencing token of the lease
    crashes: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_until: Mapped[float | None]
    stage: Mapped[str] = mapped_column(default="queued")
    done: Mapped[int] = mapped_column(default=0)
    total: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[float] = mapped_column(default=time.time, index=True)
    started_at: Mapped[float | None]
    ended_at: Mapped[float | None]

    error: Mapped[dict[str, Any] | None]
    summary: Mapped[dict[str, Any] | None]
    # Parts of the summary again, for filtering and sorting.
    prediction: Mapped[str | None]
    probability: Mapped[float | None]
    probabilities: Mapped[dict[str, Any] | None]
    warning_codes: Mapped[str] = mapped_column(default="")  # joined by spaces

    outline: Mapped[str | None] = mapped_column(deferred=True)  # GeoJSON


class WorkerRecord(Record):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    alive_until: Mapped[float]


class TokenRecord(Record):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    read_only: Mapped[bool]
    created_at: Mapped[float] = mapped_column(default=time.time)


class BrowserSessionRecord(Record):
    __tablename__ = "browser_sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    token_sha256: Mapped[str]
    expires_at: Mapped[float]


class RemovalRecord(Record):
    """A promise to erase something outside the catalog, which a crash cannot break."""

    __tablename__ = "removals"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str]
    key: Mapped[str]
    due_at: Mapped[float]
