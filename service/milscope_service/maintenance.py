"""The gateway's background tasks: waking workers, requeueing lapsed jobs and deleting files."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import sqlalchemy as sa

from milscope.background import Repeating
from milscope.catalog.leases import Leases
from milscope.catalog.parts import advance_waiting_jobs
from milscope.storage.scratch import remove_abandoned_scratch, remove_stale_partial_files
from milscope_service.ingest.resumable import remove_expired_uploads
from milscope_service.resources.erasing import carry_out_removals
from milscope_service.service import Service


@contextmanager
def running_maintenance(service: Service) -> Iterator[None]:
    two_leases = 2 * service.settings.lease_seconds
    tasks = (
        service.waking,
        Repeating(_LapsedLeases(service).take_back, every_seconds=0.5),
        Repeating(lambda: advance_waiting_jobs(service.catalog), every_seconds=0.5),
        Repeating(lambda: carry_out_removals(service), every_seconds=1),
        Repeating(lambda: remove_abandoned_scratch(service.folder), every_seconds=2),
        Repeating(lambda: remove_stale_partial_files(service.folder, two_leases), every_seconds=two_leases),
        Repeating(lambda: remove_expired_uploads(service.folder), every_seconds=3600),
        Repeating(service.broker.remove_delivered, every_seconds=60),
    )
    with ExitStack() as stack:
        for task in tasks:
            stack.enter_context(task)
        yield


class _LapsedLeases:
    """Requeues jobs whose leases have lapsed.

    Workers cannot renew leases while the catalog is down, so they get a grace period once it is back.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._leases = Leases(service.catalog, service.settings.lease_seconds)
        self._answering_since = self._last_answer = time.monotonic()

    def take_back(self) -> None:
        grace_seconds = self._service.settings.lease_seconds / 2
        with self._service.catalog.statements() as session:
            session.execute(sa.select(1))
        now = time.monotonic()
        if now - self._last_answer > grace_seconds:
            self._answering_since = now
        self._last_answer = now
        if now - self._answering_since < grace_seconds:
            return
        for lease in self._leases.take_back_lapsed():
            logging.getLogger("milscope.jobs").warning("lease lapsed", extra={"job_id": lease.job_id})
            shutil.rmtree(lease.output_folder(self._service.folder), ignore_errors=True)
