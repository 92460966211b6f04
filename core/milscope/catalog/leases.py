"""How a job passes between the queue and a worker.

Every step changes the job with one conditional UPDATE. A lease is the pair of a job and its attempt number,
so a worker whose job has since been cancelled, deleted or given to another can change nothing.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.database import Catalog, changes_a_row
from milscope.catalog.tables import JobRecord
from milscope.errors import ErrorCode
from milscope.schemas.api import Status
from milscope.schemas.base import Notice, Schema
from milscope.schemas.projects import DEFAULT_PROJECT
from milscope.storage.data_folder import DataFolder

MAX_CRASHES = 3
_BACK_IN_QUEUE = {"status": Status.QUEUED, "stage": "queued", "worker": None}
_LEASES = sa.select(
    JobRecord.id,
    JobRecord.kind,
    JobRecord.slide_id,
    JobRecord.attempts,
    JobRecord.parent_id,
    JobRecord.project,
)


@dataclass(frozen=True)
class Lease:
    job_id: str
    kind: str
    slide_id: str | None
    attempt: int
    parent_id: str | None = None
    project: str = DEFAULT_PROJECT

    def output_folder(self, data_folder: DataFolder) -> Path:
        return data_folder.result(self.slide_id or self.parent_id or self.job_id, self.job_id, self.attempt)


@dataclass(frozen=True)
class Success:
    """What the catalog records of a job that is done."""

    summary: Schema
    item_count: int  # what its progress counted, such as tiles
    # Further changes to the catalog. They are made only if this attempt is the one that ends the job.
    record: Callable[[Session], None] = lambda _: None

    def columns(self) -> dict[str, Any]:
        return {
            "status": Status.SUCCEEDED,
            "ended_at": time.time(),
            "stage": "done",
            "done": self.item_count,
            "total": self.item_count,
            "summary": self.summary.model_dump(),
        }


class Leases:
    def __init__(self, catalog: Catalog, lease_seconds: float) -> None:
        self._catalog = catalog
        self._renewed_until = catalog.now + lease_seconds

    def claim(self, worker: str) -> Lease | None:
        """Take the most urgent waiting job."""
        most_urgent = (
            _LEASES.filter_by(status=Status.QUEUED)
            .order_by(JobRecord.priority.desc(), JobRecord.created_at)
            .limit(1)
        )
        with self._catalog.statements() as session:
            while job := session.execute(most_urgent).one_or_none():
                lease = Lease(job.id, job.kind, job.slide_id, job.attempts + 1, job.parent_id, job.project)
                claim = (
                    sa.update(JobRecord)
                    .filter_by(id=job.id, attempts=job.attempts, status=Status.QUEUED)
                    .values(
                        status=Status.RUNNING,
                        stage="starting",
                        worker=worker,
                        attempts=lease.attempt,
                        lease_until=self._renewed_until,
                        started_at=sa.case(
                            (JobRecord.rounds.is_(None), time.time()), else_=JobRecord.started_at
                        ),
                    )
                )
                if changes_a_row(session, claim):  # or else another worker was quicker
                    return lease
        return None

    def renew(self, lease: Lease, stage: str, done: int, total: int) -> bool:
        """Extend the lease and record the job's progress. Return whether the lease was still held."""
        return self._change(lease, lease_until=self._renewed_until, stage=stage, done=done, total=total)

    def hand_back(self, lease: Lease) -> bool:
        return self._change(lease, **_BACK_IN_QUEUE)

    def succeed(self, lease: Lease, success: Success) -> bool:
        """Record a success, and return whether this attempt's result was accepted. Safe to repeat."""
        with self._catalog.transaction() as session:
            # The job's row is locked last, as when its slide is deleted, so that the two cannot deadlock.
            success.record(session)
            session.flush()
            if changes_a_row(session, while_held(lease).values(success.columns())):
                return True
            session.rollback()
        mine = sa.select(JobRecord.status).filter_by(id=lease.job_id, attempts=lease.attempt)
        with self._catalog.statements() as session:
            return session.scalar(mine) == Status.SUCCEEDED

    def fail(
        self,
        lease: Lease,
        error: Notice,
        *conditions: sa.ColumnElement[bool],
        problems: Sequence[Notice] = (),
    ) -> bool:
        stored = error.model_dump() | ({"problems": [it.model_dump() for it in problems]} if problems else {})
        return self._change(lease, *conditions, status=Status.FAILED, ended_at=time.time(), error=stored)

    def count_crash(self, lease: Lease, reason: str, *conditions: sa.ColumnElement[bool]) -> bool:
        """Count a crash and queue the job again, or fail it if it has crashed too many workers."""
        error = Notice(
            code=ErrorCode.WORKER_CRASHED,
            message=f"This job stopped a worker {MAX_CRASHES} times, so it was given up. {reason}",
        )
        has_tries_left = JobRecord.crashes < MAX_CRASHES - 1
        return self._change(
            lease, has_tries_left, *conditions, crashes=JobRecord.crashes + 1, **_BACK_IN_QUEUE
        ) or self.fail(lease, error, ~has_tries_left, *conditions)

    def take_back_lapsed(self) -> list[Lease]:
        has_lapsed = JobRecord.lease_until < self._catalog.now
        lapsed = _LEASES.where(JobRecord.status == Status.RUNNING, has_lapsed)
        with self._catalog.statements() as session:
            leases = [Lease(*row) for row in session.execute(lapsed)]
        reason = "The worker was killed or froze: see its log, check that it has enough memory, and retry."
        return [lease for lease in leases if self.count_crash(lease, reason, has_lapsed)]

    def _change(self, lease: Lease, *conditions: sa.ColumnElement[bool], **values: Any) -> bool:
        with self._catalog.statements() as session:
            return changes_a_row(session, while_held(lease).where(*conditions).values(values))


def while_held(lease: Lease) -> sa.Update:
    mine = sa.update(JobRecord).filter_by(id=lease.job_id, attempts=lease.attempt, status=Status.RUNNING)
    return mine.where(JobRecord.lease_until.is_not(None))
