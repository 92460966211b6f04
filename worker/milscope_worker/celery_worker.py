"""The Celery worker: one process for one device, running one job at a time."""

import logging
import os
import signal
import socket
import threading
import uuid
from contextlib import suppress

from celery.worker import state
from kombu.transport.sqlalchemy import Transport as SqliteTransport

from milscope.background import Repeating
from milscope.catalog.broker import TASK_NAME, Broker
from milscope.catalog.database import Catalog
from milscope.catalog.workers import announce_worker, withdraw_worker
from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings
from milscope_pipelines.isolation.parent import IsolatedAnalyser
from milscope_worker.runner import JobRunner


def run_worker(settings: Settings, analyser: IsolatedAnalyser) -> None:
    stopping = threading.Event()

    def stop(*_: object) -> None:
        stopping.set()  # the job that is running is handed back
        state.should_stop = 0

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    catalog = Catalog(settings)
    catalog.migrate()
    celery = Broker(settings, catalog.folder).celery
    celery.set_current()
    # Set on the class, since kombu hands its transport options on to SQLAlchemy, which refuses this one.
    SqliteTransport.polling_interval = 0.1
    name = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:6]}"
    announcing = Repeating(
        lambda: announce_worker(catalog, name, settings.lease_seconds / 2), settings.lease_seconds / 10
    )
    with announcing:
        runner = JobRunner(settings, catalog, analyser, name, stopping)

        @celery.task(name=TASK_NAME, shared=False)  # type: ignore[untyped-decorator]
        def run_waiting_jobs() -> None:
            runner.run_waiting_jobs()

        logging.getLogger("milscope.jobs").info(
            "worker started", extra={"worker": name, "device": settings.device}
        )
        celery.WorkController(
            pool_cls="solo", concurrency=1, without_heartbeat=True, without_mingle=True, without_gossip=True
        ).start()
    with suppress(MilscopeError):
        withdraw_worker(catalog, name)
    if not stopping.is_set():
        raise MilscopeError(ErrorCode.INTERNAL_ERROR, "The worker stopped by itself. Its log says why.")
