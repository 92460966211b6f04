"""Jobs that hand their work to other jobs, their parts, and go on when those have ended.

A job that waits counts as running, but has no lease and no worker. So one worker can do all of it.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from milscope.catalog.database import Catalog, changes_a_row
from milscope.catalog.leases import Lease, while_held
from milscope.catalog.tables import JobRecord, SlideRecord, new_id
from milscope.catalog.workers import count_idle_workers
from milscope.catalog.worklist import list_job
from milscope.schemas.api import ANALYSE_SLIDE, EMBED_SLIDE, EMBED_TILES, FIT_FOLD, Status
from milscope.schemas.base import Notice

UNFINISHED = (Status.QUEUED, Status.RUNNING)


@dataclass(frozen=True)
class Part:
    kind: str
    payload: dict[str, Any]
    slide_id: str | None = None
    attachment: str | None = None
    size: int = 1  # its share of the parent's progress


@dataclass(frozen=True)
class Waiting:
    """What a handler returns to queue these parts, and to have its job continue when they have ended."""

    stage: str
    total: int
    parts: Sequence[Part]


def wait_for_parts(catalog: Catalog, lease: Lease, job: JobRecord, waiting: Waiting) -> bool:
    """Queue the parts and give up the lease. Safe to repeat. Returns whether the job was this attempt's."""
    wait = while_held(lease).values(
        worker=None,
        lease_until=None,
        crashes=0,
        rounds=[*(job.rounds or []), lease.attempt],
        stage=waiting.stage,
        done=waiting.total - sum(part.size for part in waiting.parts),
        total=waiting.total,
    )
    with catalog.transaction() as session:
        slides = locked_slides(session, [part.slide_id for part in waiting.parts if part.slide_id])
        if not changes_a_row(session, wait):
            return lease.attempt in (session.scalar(sa.select(JobRecord.rounds).filter_by(id=job.id)) or [])
        for part in waiting.parts:
            if part.slide_id is None or part.slide_id in slides:
                session.add(record := _record(part, job))
                if part.kind == ANALYSE_SLIDE:
                    list_job(slides[str(part.slide_id)], record)
    return True


def locked_slides(session: Session, slide_ids: Sequence[str]) -> dict[str, SlideRecord]:
    """Lock the slides that still exist. All code locks slides before jobs, so that nothing deadlocks."""
    slides = sa.select(SlideRecord).where(SlideRecord.id.in_(slide_ids)).order_by(SlideRecord.id)
    return {slide.id: slide for slide in session.scalars(slides.with_for_update())}


def advance_waiting_jobs(catalog: Catalog) -> None:
    """Bring each waiting job's progress up to date, and queue those whose parts have all ended."""
    part = aliased(JobRecord)
    is_unfinished = sa.and_(part.parent_id == JobRecord.id, part.status.in_(UNFINISHED))
    work_left = sa.func.sum(sa.case((part.kind == EMBED_TILES, part.total - part.done), else_=1))
    is_waiting = sa.and_(JobRecord.status == Status.RUNNING, JobRecord.lease_until.is_(None))
    waiting = sa.select(
        JobRecord.id,
        JobRecord.attempts,
        JobRecord.done,
        JobRecord.total,
        sa.select(work_left).where(is_unfinished).scalar_subquery(),
    ).where(is_waiting)
    with catalog.statements() as session:
        for job_id, attempts, done, total, left in session.execute(waiting).all():
            update = sa.update(JobRecord).filter_by(id=job_id, attempts=attempts).where(is_waiting)
            if left is None:
                session.execute(update.values(status=Status.QUEUED, done=total))
            elif total - left > done:
                session.execute(update.values(done=total - left))


def end_with_parts(session: Session, job_ids: Sequence[str], error: Notice | None = None) -> None:
    """Cancel these jobs, or fail them with `error`, and cancel their parts and the parts of those."""
    ending = {"status": Status.FAILED, "error": error.model_dump()} if error else {"status": Status.CANCELLED}
    unfinished = sa.update(JobRecord).where(JobRecord.status.in_(UNFINISHED)).values(ended_at=time.time())
    part = aliased(JobRecord)
    parts = sa.select(part.id).where(part.parent_id.in_(job_ids))
    changes_a_row(session, unfinished.where(JobRecord.id.in_(job_ids)).values(ending))
    for whose in (job_ids, parts):
        changes_a_row(
            session, unfinished.where(JobRecord.parent_id.in_(whose)).values(status=Status.CANCELLED)
        )


def must_give_way(catalog: Catalog, lease: Lease) -> bool:
    """Whether this work on a study must stop for an urgent slide, because no worker is free.

    Only one job stops: the one with the lowest priority and, among those, the one that started last.
    """
    slides = sa.select(sa.func.max(JobRecord.priority)).filter_by(status=Status.QUEUED, kind=ANALYSE_SLIDE)
    is_study = sa.or_(JobRecord.cohort_id.is_not(None), JobRecord.kind.in_([EMBED_SLIDE, FIT_FOLD]))
    with catalog.statements() as session:
        if not (urgency := session.scalar(slides.where(JobRecord.priority > 0))):
            return False
        first_to_stop = session.scalar(
            sa.select(JobRecord.id)
            .where(JobRecord.status == Status.RUNNING, JobRecord.lease_until > catalog.now)
            .where(is_study, JobRecord.priority < urgency)
            .order_by(JobRecord.priority, JobRecord.started_at.desc())
            .limit(1)
        )
    return first_to_stop == lease.job_id and not count_idle_workers(catalog)


def _record(part: Part, parent: JobRecord) -> JobRecord:
    return JobRecord(
        id=new_id(),
        kind=part.kind,
        payload=part.payload,
        attachment=part.attachment,
        slide_id=part.slide_id,
        parent_id=parent.id,
        priority=parent.priority,
        total=part.size,
    )
