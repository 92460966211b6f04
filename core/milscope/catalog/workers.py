"""Which workers are alive. They say so in the catalog, because a busy Celery worker answers no ping."""

import socket

import sqlalchemy as sa

from milscope.catalog.database import Catalog, changes_a_row
from milscope.catalog.tables import JobRecord, WorkerRecord
from milscope.schemas.api import Status


def announce_worker(catalog: Catalog, name: str, alive_seconds: float) -> None:
    alive_until = catalog.now + alive_seconds
    renewal = sa.update(WorkerRecord).filter_by(name=name).values(alive_until=alive_until)
    with catalog.statements() as session:
        if not changes_a_row(session, renewal):
            session.execute(sa.delete(WorkerRecord).where(WorkerRecord.alive_until < catalog.now))
            session.execute(
                sa.insert(WorkerRecord).values(name=name, host=socket.gethostname(), alive_until=alive_until)
            )


def withdraw_worker(catalog: Catalog, name: str) -> None:
    with catalog.statements() as session:
        session.execute(sa.delete(WorkerRecord).filter_by(name=name))


def count_live_workers(catalog: Catalog, *conditions: sa.ColumnElement[bool]) -> int:
    live = sa.select(sa.func.count()).where(WorkerRecord.alive_until > catalog.now, *conditions)
    with catalog.statements() as session:
        return session.execute(live).scalar_one()


def is_worker_alive_here(catalog: Catalog) -> bool:
    return count_live_workers(catalog, WorkerRecord.host == socket.gethostname()) > 0


def count_queued_jobs(catalog: Catalog) -> int:
    with catalog.statements() as session:
        return session.execute(
            sa.select(sa.func.count()).where(JobRecord.status == Status.QUEUED)
        ).scalar_one()


def count_workers_to_wake(catalog: Catalog) -> int:
    queued = count_queued_jobs(catalog)
    return queued and min(queued, count_idle_workers(catalog))


def count_idle_workers(catalog: Catalog) -> int:
    is_busy = sa.exists().where(JobRecord.status == Status.RUNNING, JobRecord.worker == WorkerRecord.name)
    return count_live_workers(catalog, ~is_busy)
