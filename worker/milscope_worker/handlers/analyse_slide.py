"""The job that analyses one slide. Its payload holds the options, and its attachment any outline."""

import threading
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from milscope.annotations.outline import Outline
from milscope.catalog.leases import Success
from milscope.catalog.removals import RemovalKind, removal
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.catalog.worklist import success_of_analysis
from milscope.errors import MilscopeError
from milscope.results.analysis import Analysis
from milscope.results.job_summary import summarise
from milscope.slides.digest import SlideDigest
from milscope.storage.registered_slides import AnalysedFile, last_writes, registered_path
from milscope_pipelines.analyse.requests import AnalysisRequest
from milscope_worker.attempt import RENEW_SECONDS, Handler, Interrupted


class AnalyseSlide(Handler):
    _sha256: str | None = None  # under which features are being stored

    def run(self, job: JobRecord, out: Path) -> Success:
        slide = self.attempt.read(SlideRecord, job.slide_id)
        self._sha256 = slide.sha256
        request = AnalysisRequest(
            path=self.attempt.catalog.folder.root / slide.path,
            outline=Outline.from_geojson(job.attachment) if job.attachment else None,
            content_sha256=slide.sha256,
            **job.payload,
        )
        if slide.registered:
            analysis = self._analyse_in_place(request, slide, out)
        else:
            analysis = self.attempt.analyser.analyse(request, self.attempt.report)
        analysis.save(out)
        return success_of_analysis(job.id, summarise(analysis.result))

    def tidy(self) -> None:
        """Have a deleted slide's files erased again, since this attempt may have written more."""
        slide_id = str(self.attempt.lease.slide_id)
        with self.attempt.catalog.statements() as session:
            if session.get(SlideRecord, slide_id) is None:
                session.add(removal(RemovalKind.RESULTS, slide_id))
                if self._sha256:
                    session.add(removal(RemovalKind.FEATURES, self._sha256))
                session.flush()

    def _analyse_in_place(self, request: AnalysisRequest, slide: SlideRecord, out: Path) -> Analysis:
        """A registered file can change at any time, so it is hashed first and checked afterwards."""
        path = registered_path(self.attempt.settings, slide.path)
        digest = self._read_content(path)
        self._record_content(str(digest))
        with digest.unchanged():
            AnalysedFile(sha256=digest, writes=last_writes(digest.files)).save(out)
            request = replace(request, path=path, content_sha256=digest)
            return self.attempt.analyser.analyse(request, self.attempt.report)

    def _read_content(self, path: Path) -> SlideDigest:
        """In a thread, since gigabytes on a network disk take longer than a lease."""
        digest: Future[SlideDigest] = Future()

        def read() -> None:
            try:
                digest.set_result(SlideDigest.read(path))
            except Exception as error:
                digest.set_exception(error)

        threading.Thread(target=read, daemon=True).start()
        while not wait([digest], RENEW_SECONDS).done:
            self.attempt.report("reading the file", 0, 1)
        return digest.result()

    def _record_content(self, sha256: str) -> None:
        try:
            with self.attempt.catalog.statements() as session:
                session.execute(
                    sa.update(SlideRecord).filter_by(id=self.attempt.lease.slide_id).values(sha256=sha256)
                )
                if self._sha256 and self._sha256 != sha256:
                    session.add(removal(RemovalKind.FEATURES, self._sha256))
                    session.flush()
        except MilscopeError as error:
            raise Interrupted from error
        self._sha256 = sha256
