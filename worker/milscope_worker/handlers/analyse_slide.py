"""One worker's try at one job."""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import sqlalchemy as sa
from sqlalchemy.orm import undefer

from milscope.annotations.outline import Outline
from milscope.catalog.database import Catalog
from milscope.catalog.leases import Lease, Leases
from milscope.catalog.readiness import require_room
from milscope.catalog.removals import RemovalKind, removal
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.errors import MilscopeError
from milscope.results.analysis import Analysis
from milscope.schemas.result import Precision
from milscope.settings import Settings
from milscope.slides.digest import SlideDigest
from milscope.storage.registered_slides import AnalysedFile, last_writes, registered_path
from milscope_pipelines.analyse.isolation import IsolatedAnalyser
from milscope_pipelines.analyse.requests import AnalysisRequest

_RENEW_SECONDS = 0.5


class Interrupted(Exception):  # noqa: N818
    """The job is no longer this worker's to finish."""


class Attempt:
    def __init__(
        self, settings: Settings, catalog: Catalog, leases: Leases, lease: Lease, stopping: threading.Event
    ) -> None:
        self.sha256: str | None = None  # under which features are being stored
        self.source: AnalysedFile | None = None  # of a registered slide
        self._settings = settings
        self._catalog = catalog
        self._leases = leases
        self._lease = lease
        self._stopping = stopping
        self._renewed = 0.0

    def analyse(self, analyser: IsolatedAnalyser) -> Analysis:
        job, slide = self._read_records()
        self.sha256 = slide.sha256
        request = AnalysisRequest(
            path=self._catalog.folder.root / slide.path,
            model=job.model,
            mpp=job.mpp,
            precision=cast(Precision, job.precision),
            outline=Outline.from_geojson(job.outline) if job.outline else None,
            content_sha256=slide.sha256,
        )
        if not slide.registered:
            return analyser.analyse(request, self._report)
        path = registered_path(self._settings, slide.path)
        digest = self._read_content(path)
        self._record_content(str(digest))
        with digest.unchanged():
            self.source = AnalysedFile(sha256=digest, writes=last_writes(digest.files))
            return analyser.analyse(replace(request, path=path, content_sha256=digest), self._report)

    def _report(self, stage: str, done: int, total: int) -> None:
        if self._stopping.is_set():
            raise Interrupted
        if time.monotonic() - self._renewed < _RENEW_SECONDS:
            return
        require_room(self._settings, 0)
        with suppress(MilscopeError):  # while the catalog is away, nobody else can take the job either
            if not self._leases.renew(self._lease, stage, done, total):
                raise Interrupted
        self._renewed = time.monotonic()

    def _read_records(self) -> tuple[JobRecord, SlideRecord]:
        both = sa.select(JobRecord, SlideRecord).join(SlideRecord).where(JobRecord.id == self._lease.job_id)
        try:
            with self._catalog.statements() as session:
                job, slide = session.execute(both.options(undefer(JobRecord.outline))).one()
        except (MilscopeError, sa.exc.NoResultFound) as error:
            raise Interrupted from error
        return job, slide

    def _read_content(self, path: Path) -> SlideDigest:
        """In a thread, since gigabytes on a network disk take longer than a lease."""
        digest: Future[SlideDigest] = Future()

        def read() -> None:
            try:
                digest.set_result(SlideDigest.read(path))
            except Exception as error:
                digest.set_exception(error)

        threading.Thread(target=read, daemon=True).start()
        while not wait([digest], _RENEW_SECONDS).done:
            self._report("reading the file", 0, 1)
        return digest.result()

    def _record_content(self, sha256: str) -> None:
        try:
            with self._catalog.statements() as session:
                session.execute(
                    sa.update(SlideRecord).filter_by(id=self._lease.slide_id).values(sha256=sha256)
                )
                if self.sha256 and self.sha256 != sha256:
                    session.add(removal(RemovalKind.FEATURES, self.sha256))
                    session.flush()
        except MilscopeError as error:
            raise Interrupted from error
        self.sha256 = sha256
