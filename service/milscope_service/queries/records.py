"""Finding the catalog's records, and showing them as the API does."""

from sqlalchemy.orm import Session

from milscope.catalog.database import Catalog
from milscope.catalog.readiness import NO_WORKER
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.catalog.workers import count_live_workers
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import JobRow, SlideRow, Status
from milscope.schemas.base import Notice


def find_slide(session: Session, slide_id: str, *, lock: bool = False) -> SlideRecord:
    slide = session.get(SlideRecord, slide_id, with_for_update=lock or None)
    if slide is None:
        raise MilscopeError(ErrorCode.NOT_FOUND, "There is no such slide. It may have been deleted.")
    return slide


def find_job(session: Session, job_id: str) -> JobRecord:
    job = session.get(JobRecord, job_id)
    if job is None:
        raise MilscopeError(
            ErrorCode.NOT_FOUND, "There is no such job. It may have been deleted with its slide."
        )
    return job


def job_rows(catalog: Catalog, jobs: list[JobRecord]) -> list[JobRow]:
    nobody_works = any(job.status == Status.QUEUED for job in jobs) and not count_live_workers(catalog)
    no_worker = Notice(code="no_worker", message=NO_WORKER)
    stored_as_shown = JobRow.model_fields.keys() - {"progress", "waiting"}
    return [
        JobRow.model_validate(
            {
                **{name: getattr(job, name) for name in stored_as_shown},
                "progress": {"stage": job.stage, "done": job.done, "total": job.total},
                "waiting": no_worker if nobody_works and job.status == Status.QUEUED else None,
            }
        )
        for job in jobs
    ]


def slide_row(slide: SlideRecord, job: JobRow) -> SlideRow:
    return SlideRow.model_validate(
        {
            "id": slide.id,
            "name": slide.name,
            "source": "registered" if slide.registered else "uploaded",
            "size_bytes": slide.size_bytes,
            "sha256": slide.sha256,
            "created_at": slide.created_at,
            "job": job,
        }
    )
