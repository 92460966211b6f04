"""How a job passes between the queue and a worker.

Every step is one conditional UPDATE. A lease is the pair of a job and its attempt number, so a worker
whose job has since been cancelled, deleted or given to another can change nothing.
"""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from milscope.catalog.database import Catalog
from milscope.catalog.tables import JobRecord
from milscope.errors import ErrorCode
from milscope.schemas.api import Status, Summary
from milscope.schemas.base import Notice

MAX_CRASHES = 3
_BACK_IN_QUEUE = {"status": Status.QUEUED, "stage": "queued", "worker": None}


@dataclass(frozen=True)
class Lease:
    job_id: str
    slide_id: str
    attempt: int


def columns_of_success(summary: Summary) -> dict[str, Any]:
    return {
        "status": Status.SUCCEEDED,
        "ended_at": time.time(),
        "stage": "done",
        "done": summary.tile_count,
        "total": summary.tile_count,
        "summary": summary.model_dump(),
        "prediction": summary.prediction,
        "probability": summary.probability,
        "probabilities": summary.probabilities,
        "warning_codes": " ".join(sorted({warning.code for warning in summary.warnings})),
    }


class Leases:
    def __init__(self, catalog: Catalog, lease_seconds: float) -> None:
        self._catalog = catalog
        self._renewed_until = catalog.now + lease_seconds

    def claim(self, worker: str) -> Lease | None:
        """Take the most urgent waiting job."""
        most_urgent = (
            sa.select(JobRecord.id)
            .filter_by(status=Status.QUEUED)
            .order_by(JobRecord.priority.desc(), JobRecord.created_at)
            .limit(1)
            .with_for_update(skip_locked=True)
            .correlate(None)
        )
        claim = (
            sa.update(JobRecord)
            .where(JobRecord.id == most_urgent.scalar_subquery(), JobRecord.status == Status.QUEUED)
            .values(
                status=Status.RUNNING,
                stage="starting",
                worker=worker,
                attempts=JobRecord.attempts + 1,
                lease_until=self._renewed_until,
                started_at=time.time(),
            )
            .returning(JobRecord.id, JobRecord.slide_id, JobRecord.attempts)
        )
        with self._catalog.statements() as session:
            row = session.execute(claim).one_or_none()
        return Lease(*row) if row else None

    def renew(self, lease: Lease, stage: str, done: int, total: int) -> bool:
        """Whether the lease is still held."""
        return self._change(lease, lease_until=self._renewed_until, stage=stage, done=done, total=total)

    def hand_back(self, lease: Lease) -> bool:
        return self._change(lease, **_BACK_IN_QUEUE)

    def succeed(self, lease: Lease, summary: Summary) -> bool:
        """Whether this attempt's result is the job's. Safe to repeat if the first answer was lost."""
        self._change(lease, **columns_of_success(summary))
        mine = sa.select(JobRecord.status).filter_by(id=lease.job_id, attempts=lease.attempt)
        with self._catalog.statements() as session:
            return session.scalar(mine) == Status.SUCCEEDED

    def fail(self, lease: Lease, error: Notice, *conditions: sa.ColumnElement[bool]) -> bool:
        return self._change(
            lease, *conditions, status=Status.FAILED, ended_at=time.time(), error=error.model_dump()
        )

    def count_crash(self, lease: Lease, reason: str, *conditions: sa.ColumnElement[bool]) -> bool:
        """Put the job back, unless it has now ended too many workers."""
        error = Notice(
            code=ErrorCode.WORKER_CRASHED,
            message=f"This slide stopped a worker {MAX_CRASHES} times, so it was given up. {reason}",
        )
        has_tries_left = JobRecord.crashes < MAX_CRASHES - 1
        return self._change(
            lease, has_tries_left, *conditions, crashes=JobRecord.crashes + 1, **_BACK_IN_QUEUE
        ) or self.fail(lease, error, ~has_tries_left, *conditions)

    def take_back_lapsed(self) -> list[Lease]:
        has_lapsed = JobRecord.lease_until < self._catalog.now
        lapsed = sa.select(JobRecord.id, JobRecord.slide_id, JobRecord.attempts).where(
            JobRecord.status == Status.RUNNING, has_lapsed
        )
        with self._catalog.statements() as session:
            leases = [Lease(*row) for row in session.execute(lapsed)]
        reason = "The worker was killed or froze: see its log, check that it has enough memory, and retry."
        return [lease for lease in leases if self.count_crash(lease, reason, has_lapsed)]

    def _change(self, lease: Lease, *conditions: sa.ColumnElement[bool], **values: Any) -> bool:
        change = (
            sa.update(JobRecord)
            .filter_by(id=lease.job_id, attempts=lease.attempt, status=Status.RUNNING)
            .where(*conditions)
            .values(values)
            .returning(JobRecord.id)
        )
        with self._catalog.statements() as session:
            return session.execute(change).one_or_none() is not None
