"""Takes waiting jobs one by one, gives each to the handler of its kind, and sees that each ends once."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

from milscope.catalog.database import PASSING_FAULTS, Catalog
from milscope.catalog.leases import Lease, Leases
from milscope.catalog.parts import Waiting, advance_waiting_jobs, wait_for_parts
from milscope.catalog.tables import JobRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings
from milscope.storage.atomic import publish
from milscope.storage.scratch import scratch_folder
from milscope_pipelines.isolation.parent import IsolatedAnalyser
from milscope_worker.attempt import Attempt, Handler, Interrupted
from milscope_worker.handlers import HANDLERS

_RETRY_SECONDS = 0.5
Answer = TypeVar("Answer")


class JobRunner:
    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        analyser: IsolatedAnalyser,
        name: str,
        stopping: threading.Event,
    ) -> None:
        self._settings = settings
        self._catalog = catalog
        self._analyser = analyser
        self._name = name
        self._stopping = stopping
        self._leases = Leases(catalog, settings.lease_seconds)
        self._log = logging.getLogger("milscope.jobs")

    def run_waiting_jobs(self) -> None:
        try:
            while not self._stopping.is_set() and (lease := self._leases.claim(self._name)):
                self._run(lease)
                if lease.parent_id or not lease.slide_id:  # sooner than the gateway would
                    advance_waiting_jobs(self._catalog)
        except MilscopeError as error:  # the catalog is away; the gateway wakes a worker once it is back
            self._log.warning(str(error))

    def _run(self, lease: Lease) -> None:
        fields = asdict(lease)
        self._log.info("job started", extra=fields)
        started = time.monotonic()
        self._settings.project = lease.project  # the analyser shares these settings, and passes it on
        attempt = Attempt(self._settings, self._catalog, self._analyser, self._leases, lease, self._stopping)
        handler = None
        try:
            handler = HANDLERS[lease.kind](attempt)
            outcome = self._run_to_success(handler, attempt)
        except Interrupted:
            outcome = self._hand_back(lease)
        except MilscopeError as error:
            outcome = self._fail(lease, error)
        except Exception:
            self._log.exception("unexpected error", extra=fields)
            outcome = self._fail(
                lease, MilscopeError(ErrorCode.INTERNAL_ERROR, "The worker failed. Its log says why.")
            )
        if handler:
            self._patiently(handler.tidy)
        seconds = round(time.monotonic() - started, 3)
        self._log.info(
            "job left", extra={**fields, "outcome": outcome or "no longer ours", "seconds": seconds}
        )

    def _run_to_success(self, handler: Handler, attempt: Attempt) -> str | None:
        lease = attempt.lease
        folder = lease.output_folder(self._catalog.folder)
        with scratch_folder(self._catalog.folder) as staged:
            answer = handler.run(job := attempt.read(JobRecord, lease.job_id), staged)
            if any(staged.iterdir()):
                folder.parent.mkdir(exist_ok=True)
                publish(staged, folder)
        if isinstance(answer, Waiting):
            if self._patiently(lambda: wait_for_parts(self._catalog, lease, job, answer)):
                return "waits for its parts"
        elif self._patiently(lambda: self._leases.succeed(lease, answer)):
            return "succeeded"
        shutil.rmtree(folder, ignore_errors=True)
        return None

    def _hand_back(self, lease: Lease) -> str | None:
        return "handed back" if self._patiently(lambda: self._leases.hand_back(lease)) else None

    def _fail(self, lease: Lease, error: MilscopeError) -> str | None:
        if self._stopping.is_set():  # which may be the cause
            return self._hand_back(lease)
        if error.code == ErrorCode.WORKER_CRASHED:
            was_ours = self._patiently(lambda: self._leases.count_crash(lease, error.message))
        else:
            was_ours = self._patiently(
                lambda: self._leases.fail(lease, error.notice, problems=error.problems)
            )
        return error.code if was_ours else None

    def _patiently(self, ask_catalog: Callable[[], Answer]) -> Answer:
        """Finished work is not thrown away because the catalog is restarting."""
        while True:
            try:
                return ask_catalog()
            except MilscopeError as error:
                if error.code not in PASSING_FAULTS or self._stopping.wait(_RETRY_SECONDS):
                    raise
