"""The catalog's tables. A change here needs a migration. Times are seconds since 1970."""

import time
import uuid
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from milscope.schemas.projects import DEFAULT_PROJECT

FIGURES = ("probability", "value", "risk")  # the numbers of a result's summary that slides sort by


def new_id() -> str:
    return uuid.uuid4().hex


class Record(DeclarativeBase):
    type_annotation_map: ClassVar = {str: Text, float: Double, dict[str, Any]: JSON(none_as_null=True)}


class ProjectRecord(Record):
    __tablename__ = "projects"

    name: Mapped[str] = mapped_column(primary_key=True)


class InProject:
    """A row that belongs to a project. catalog/scope.py fills this in, and hides other projects' rows."""

    project: Mapped[str] = mapped_column(Text, default=DEFAULT_PROJECT)


class SlideRecord(InProject, Record):
    __tablename__ = "slides"
    __table_args__ = (
        Index("ix_slides_by_created", "created_at", "id"),
        Index("ix_slides_by_name", "sort_name", "id"),
        # These end in `call`, so that the commonest filter is answered from the index too.
        *(Index(f"ix_slides_by_{name}", name, "created_at", "id", "call") for name in FIGURES),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    registered: Mapped[bool]
    path: Mapped[str]  # absolute if registered, else relative to the data folder
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str | None] = mapped_column(index=True)
    created_at: Mapped[float] = mapped_column(default=time.time)

    # The rest serves the list of slides, and is kept up by catalog/worklist.py.
    folded_name: Mapped[str]
    sort_name: Mapped[str]
    newest_job_id: Mapped[str]
    result_job_id: Mapped[str | None]  # the newest job that succeeded; the columns below describe it
    model: Mapped[str]  # the newest job's, until there is a result
    call: Mapped[str | None]  # a class or a risk group, never a number
    no_call: Mapped[bool] = mapped_column(default=False)
    warning_codes: Mapped[str] = mapped_column(default="")  # joined by spaces
    probability: Mapped[float | None]
    value: Mapped[float | None]
    risk: Mapped[float | None]


class SlideFigureRecord(Record):
    """One class's probability in a slide's last result, which the list of slides can be sorted by."""

    __tablename__ = "slide_figures"
    __table_args__ = (Index("ix_slide_figures_sorted", "name", "figure", "slide_id"),)

    slide_id: Mapped[str] = mapped_column(ForeignKey("slides.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    figure: Mapped[float]


class AnnotationRevisionRecord(Record):
    """One change to a slide's annotations."""

    __tablename__ = "annotation_revisions"

    slide_id: Mapped[str] = mapped_column(ForeignKey("slides.id", ondelete="CASCADE"), primary_key=True)
    revision: Mapped[int] = mapped_column(primary_key=True)  # from 1
    author: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=time.time)
    added: Mapped[int]
    removed: Mapped[int]


class AnnotationRecord(Record):
    """An annotation, from the revision that added it to the one that removed it. An edit does both."""

    __tablename__ = "annotations"

    slide_id: Mapped[str] = mapped_column(ForeignKey("slides.id", ondelete="CASCADE"), primary_key=True)
    added_in: Mapped[int] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)  # among those added with it
    removed_in: Mapped[int | None]
    feature: Mapped[str]  # GeoJSON


class CohortRecord(InProject, Record):
    """A label table. Its files lie in the data folder, as they were uploaded."""

    __tablename__ = "cohorts"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    table_name: Mapped[str]
    slide_table_name: Mapped[str | None]
    features: Mapped[str | None]  # a path in one of the operator's folders
    options: Mapped[dict[str, Any]]
    corrections: Mapped[dict[str, Any]]  # cells that replace the table's, by heading and then by slide
    revision: Mapped[int] = mapped_column(default=1)
    created_at: Mapped[float] = mapped_column(default=time.time)


class CohortSlideRecord(Record):
    """The slide that a name in a cohort's table was matched to. A deleted slide leaves the link behind."""

    __tablename__ = "cohort_slides"

    cohort_id: Mapped[str] = mapped_column(ForeignKey("cohorts.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    slide_id: Mapped[str | None] = mapped_column(ForeignKey("slides.id", ondelete="SET NULL"), index=True)
    is_fixed: Mapped[bool]  # once a study has used the match, no other slide of that name replaces it
    deleted_at: Mapped[float | None]
    # Set once a stand-in has replaced the deleted slide's name. It tells if such a slide comes back.
    name_sha256: Mapped[str | None]


class JobRecord(InProject, Record):
    """Work for a worker. The kind picks a handler, which gives the payload and the summary their meaning."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index("ix_jobs_queue", "status", "priority", "created_at"),
        Index("ix_jobs_by_created", "created_at", "kind"),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str]
    payload: Mapped[dict[str, Any]]
    # An input that is too long to read for every list, such as an outline's GeoJSON.
    attachment: Mapped[str | None] = mapped_column(deferred=True)
    # A job is deleted with the job that it is a part of, and with the slide that it is about.
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    slide_id: Mapped[str | None] = mapped_column(ForeignKey("slides.id", ondelete="CASCADE"), index=True)
    cohort_id: Mapped[str | None] = mapped_column(ForeignKey("cohorts.id", ondelete="CASCADE"), index=True)
    priority: Mapped[int] = mapped_column(default=0)

    status: Mapped[str] = mapped_column(default="queued")
    attempts: Mapped[int] = mapped_column(default=0)  # also the fencing token of the lease
    crashes: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_until: Mapped[float | None]  # a running job has none while it waits for its parts
    # The attempts that ended by handing work to parts. Each has left a folder for the next.
    rounds: Mapped[list[int] | None] = mapped_column(JSON(none_as_null=True))
    stage: Mapped[str] = mapped_column(default="queued")
    done: Mapped[int] = mapped_column(default=0)
    total: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[float] = mapped_column(default=time.time)
    started_at: Mapped[float | None]
    ended_at: Mapped[float | None]

    error: Mapped[dict[str, Any] | None]
    summary: Mapped[dict[str, Any] | None]  # what a list shows of a job that succeeded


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
    projects: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))  # None reaches every project
    created_at: Mapped[float] = mapped_column(default=time.time)


class BrowserSessionRecord(Record):
    __tablename__ = "browser_sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    token_sha256: Mapped[str]
    expires_at: Mapped[float]


class RemovalRecord(Record):
    """Files or cached pictures that are due to be erased. It is stored, so a crash cannot skip them."""

    __tablename__ = "removals"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str]
    key: Mapped[str]
    due_at: Mapped[float]
    failed_at: Mapped[float | None]  # when it first could not be carried out
