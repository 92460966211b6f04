"""Follows the jobs that have event streams, with one look at the catalog for all the streams."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import suppress

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from milscope.catalog.tables import JobRecord
from milscope.catalog.workers import count_live_workers
from milscope.errors import MilscopeError
from milscope.schemas.api import JobState
from milscope_service.resources.jobs import read_job
from milscope_service.service import Service

_LOOK_EVERY_SECONDS = 0.25
_IDS_IN_A_QUERY = 900  # old SQLite takes 999 parameters
_COLUMNS = [column for column in JobRecord.__table__.columns if column.name != "attachment"]


class JobWatch:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._followers: Counter[str] = Counter()
        self._seen: dict[str, tuple[object, JobState]] = {}  # each job's row, and the answer made from it
        self._looked_at = 0.0
        self._looking = asyncio.Lock()

    async def follow(self, job_id: str) -> AsyncGenerator[JobState]:
        """Yield the job four times a second, changed or not, for as long as it can be read."""
        self._followers[job_id] += 1
        try:
            while not self._service.is_stopping():
                asked_at = time.monotonic()
                await asyncio.sleep(_LOOK_EVERY_SECONDS)
                async with self._looking:
                    if self._looked_at <= asked_at:  # otherwise another stream has looked meanwhile
                        started = time.monotonic()
                        self._seen, self._looked_at = await self._look(), started
                if job_id not in self._seen:
                    return
                yield self._seen[job_id][1]
        finally:
            self._followers[job_id] -= 1
            if not self._followers[job_id]:
                del self._followers[job_id]

    async def _look(self) -> dict[str, tuple[object, JobState]]:
        """Read again the jobs whose rows have changed. A job that cannot be read is left out."""
        seen = {}
        with suppress(MilscopeError):
            for job_id, row in (await run_in_threadpool(self._read_rows, list(self._followers))).items():
                if job_id in self._seen and self._seen[job_id][0] == row:
                    seen[job_id] = self._seen[job_id]
                else:
                    with suppress(MilscopeError):
                        seen[job_id] = row, await read_job(self._service, job_id)
        return seen

    def _read_rows(self, job_ids: list[str]) -> dict[str, object]:
        has_workers = count_live_workers(self._service.catalog) > 0  # a queued job says when there are none
        rows: dict[str, object] = {}
        with self._service.catalog.statements() as session:
            for start in range(0, len(job_ids), _IDS_IN_A_QUERY):
                wanted = JobRecord.id.in_(job_ids[start : start + _IDS_IN_A_QUERY])
                rows |= {
                    row.id: (has_workers, row) for row in session.execute(sa.select(*_COLUMNS).where(wanted))
                }
        return rows
