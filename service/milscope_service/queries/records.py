"""Finding the catalog's records, and showing them as the API does."""

from collections.abc import Iterable

from sqlalchemy.orm import Session, undefer

from milscope.catalog.database import Catalog
from milscope.catalog.readiness import NO_WORKER
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.catalog.workers import count_live_workers
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import ANALYSE_SLIDE, JobRow, JobState, SlideRow, Status
from milscope.schemas.base import Notice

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


def waiting_notice(catalog: Catalog, jobs: Iterable[JobRecord]) -> Notice | None:
    """Why the queued ones among these jobs cannot start."""
    nobody_works = any(job.status == Status.QUEUED for job in jobs) and not count_live_workers(catalog)
    return Notice(code="no_worker", message=NO_WORKER) if nobody_works else None


def job_state(job: JobRecord, waiting: Notice | None) -> JobState:
    """A slide's analysis is a `JobRow`, which adds its options and its summary."""
    fields = {name: getattr(job, name) for name in JobState.model_fields.keys() - {"progress", "waiting"}}
    fields["progress"] = {"stage": job.stage, "done": job.done, "total": job.total}
    fields["waiting"] = waiting if job.status == Status.QUEUED else None
    if job.kind != ANALYSE_SLIDE:
        return JobState.model_validate(fields)
    return JobRow.model_validate({**fields, **job.payload, "slide_id": job.slide_id, "summary": job.summary})


def slide_row(
    slide: SlideRecord, newest_job: JobRecord, result_job: JobRecord | None, waiting: Notice | None
) -> SlideRow:
    return SlideRow.model_validate(
        {
            "id": slide.id,
            "name": slide.name,
            "source": "registered" if slide.registered else "uploaded",
            "size_bytes": slide.size_bytes,
            "sha256": slide.sha256,
            "created_at": slide.created_at,
            "job": job_state(newest_job, waiting),
            "result_job": result_job and job_state(result_job, waiting),
        }
    )
