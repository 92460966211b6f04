"""Finding the catalog's records, and showing them as the API does."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session, undefer

from milscope.catalog.database import Catalog
from milscope.catalog.readiness import NO_WORKER
from milscope.catalog.tables import CohortRecord, JobRecord, SlideRecord
from milscope.catalog.workers import count_live_workers
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import RESULT_KINDS, JobRow, JobState, SlideRow, Status
from milscope.schemas.base import Notice
from milscope.schemas.cohorts import STUDY_KINDS, Study
from milscope_service.service import Service

NO_SUCH_SLIDE = "There is no such slide. It may have been deleted."


def find_slide(session: Session, slide_id: str, *, lock: bool = False) -> SlideRecord:
    slide = session.get(SlideRecord, slide_id, with_for_update=lock or None)
    if slide is None:
        raise MilscopeError(ErrorCode.NOT_FOUND, NO_SUCH_SLIDE)
    return slide


def find_job(session: Session, job_id: str, *, with_attachment: bool = False) -> JobRecord:
    job = session.get(JobRecord, job_id, options=[undefer(JobRecord.attachment)] if with_attachment else [])
    if job is None:
        raise MilscopeError(
            ErrorCode.NOT_FOUND, "There is no such job. It may have been deleted with its slide."
        )
    return job


def project_of(
    service: Service, table: type[SlideRecord | JobRecord | CohortRecord], row_id: str
) -> str | None:
    with service.catalog.statements() as session:
        return session.scalar(sa.select(table.project).where(table.id == row_id))


def waiting_notice(catalog: Catalog, jobs: Iterable[JobRecord]) -> Notice | None:
    """Why the queued ones among these jobs cannot start."""
    nobody_works = any(map(_needs_a_worker, jobs)) and not count_live_workers(catalog)
    return Notice(code="no_worker", message=NO_WORKER) if nobody_works else None


def job_state(job: JobRecord, waiting: Notice | None) -> JobState:
    """A slide's result is a `JobRow`, and a job on a cohort a `Study`. Both add options and a summary."""
    if job.kind in STUDY_KINDS:
        return study_state(job, waiting)
    fields = _shared_fields(job, waiting)
    if job.kind not in RESULT_KINDS:
        return JobState.model_validate(fields)
    return JobRow.model_validate({**fields, **job.payload, "slide_id": job.slide_id, "summary": job.summary})


def study_state(job: JobRecord, waiting: Notice | None) -> Study:
    own = {
        "cohort_id": job.cohort_id,
        "summary": job.summary,
        "problems": (job.error or {}).get("problems", []),
    }
    return Study.model_validate(_shared_fields(job, waiting) | job.payload | own)


def _shared_fields(job: JobRecord, waiting: Notice | None) -> dict[str, Any]:
    fields = {name: getattr(job, name) for name in JobState.model_fields.keys() - {"progress", "waiting"}}
    fields["progress"] = {"stage": job.stage, "done": job.done, "total": job.total}
    fields["waiting"] = waiting if _needs_a_worker(job) else None
    if job.rounds and job.status == Status.QUEUED:  # between two steps of work that has begun
        fields["status"] = Status.RUNNING
    return fields


def _needs_a_worker(job: JobRecord) -> bool:
    """Whether it is queued, or waits for its parts."""
    return job.status == Status.QUEUED or (job.status == Status.RUNNING and job.lease_until is None)


def slide_row(
    slide: SlideRecord, newest_job: JobRecord, result_job: JobRecord | None, waiting: Notice | None
) -> SlideRow:
    return SlideRow.model_validate(
        {
            "id": slide.id,
            "name": slide.name,
            "project": slide.project,
            "source": "registered" if slide.registered else "uploaded",
            "size_bytes": slide.size_bytes,
            "sha256": slide.sha256,
            "created_at": slide.created_at,
            "job": job_state(newest_job, waiting),
            "result_job": result_job and job_state(result_job, waiting),
        }
    )
