"""Runs analyses in a child process, so that a decoder that crashes or hangs fails one slide only."""

import atexit
import logging
import multiprocessing
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress, ignore_progress
from milscope.results.analysis import Analysis
from milscope.schemas.features import FeatureSpec
from milscope.schemas.slide import SlideInfo
from milscope.settings import Settings
from milscope_pipelines.analyse.isolated_child import STOP, Answer, HeaderCheck, Question, serve
from milscope_pipelines.analyse.requests import LOADING_STAGE, AnalysisRequest, EmbeddingRequest
from milscope_pipelines.features.bag import Bag

_HEARTBEAT_SECONDS = 1
_STOP_GRACE_SECONDS = 3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Child:
    process: BaseProcess
    pipe: "Connection[Any, Any]"


class IsolatedAnalyser:
    """The child is kept between slides, with its encoder loaded, and replaced when it has died."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._child: _Child | None = None

    def analyse(
        self, request: AnalysisRequest, report: ReportProgress = ignore_progress, out: Path | None = None
    ) -> Analysis:
        """`report` is called at least once a second; if it raises, the child stops and keeps its features.

        With `out`, the child also writes the result's files there: their pictures need the decoder too.
        """
        analysis = self._ask((request, out), report)
        assert isinstance(analysis, Analysis)
        return analysis

    def embed(
        self,
        path: Path,
        spec: FeatureSpec,
        *,
        mpp: float | None = None,
        content_sha256: str | None = None,
        report: ReportProgress = ignore_progress,
    ) -> Bag:
        """The exact features of every tissue tile. Stored ones are not computed again."""
        bag = self._ask((EmbeddingRequest(path, spec, mpp, content_sha256), None), report)
        assert isinstance(bag, Bag)
        return bag

    def check_header(self, path: Path, mpp: float | None, tile_um: float, tile_px: int) -> SlideInfo:
        """Raise if the slide does not open, or has a pixel size that does not suit these tiles."""
        info = self._ask(HeaderCheck(path, mpp, tile_um, tile_px), ignore_progress)
        assert isinstance(info, SlideInfo)
        return info

    def close(self) -> None:
        if self._child:
            self._child.process.kill()
            self._child.process.join()
            self._child.pipe.close()
            self._child = None
            atexit.unregister(self.close)

    def _ask(self, question: Question, report: ReportProgress) -> Answer:
        if self._child is None or not self._child.process.is_alive():
            self.close()
            self._child = self._start()
        self._child.pipe.send(question)
        try:
            outcome = self._follow(self._child, report)
        except BaseException:
            self._interrupt()
            raise
        if isinstance(outcome, MilscopeError):
            if outcome.code == ErrorCode.INTERNAL_ERROR:
                logger.error("The analysis failed\n%s", *outcome.__notes__)
                self.close()  # a CUDA error, for one, spoils the whole process
            raise outcome
        return outcome

    def _start(self) -> _Child:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(self._settings, theirs), name="milscope-analyser")
        process.start()
        theirs.close()
        atexit.register(self.close)  # or multiprocessing would wait for the child for ever
        return _Child(process, ours)

    def _follow(self, child: _Child, report: ReportProgress) -> Answer | MilscopeError:
        progress, silent_seconds = (LOADING_STAGE, 0, 1), 0
        while True:
            if child.pipe.poll(_HEARTBEAT_SECONDS):
                try:
                    message = child.pipe.recv()
                except (EOFError, OSError):
                    child.process.join()
                    return self._crashed(
                        f"crashed ({_cause_of_death(child.process)}) at the stage {progress[0]!r}"
                    )
                if isinstance(message, Answer | MilscopeError):
                    return message
                progress, silent_seconds = message, 0
            elif progress[0] != LOADING_STAGE:
                # Counted, not clocked: time spent frozen or inside `report` is not the slide's fault.
                silent_seconds += _HEARTBEAT_SECONDS
                if silent_seconds >= self._settings.stall_seconds:
                    return self._crashed(
                        f"made no progress for {silent_seconds} s at the stage {progress[0]!r}"
                    )
            report(*progress)

    def _crashed(self, what_happened: str) -> MilscopeError:
        self.close()
        return MilscopeError(
            ErrorCode.WORKER_CRASHED,
            f"The analysis {what_happened}. The slide may be damaged, or the machine short of memory. "
            "Check that the slide opens elsewhere, or export it again.",
        )

    def _interrupt(self) -> None:
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        with suppress(EOFError, OSError):
            if self._child:
                self._child.pipe.send(STOP)
                while self._child.pipe.poll(max(0, deadline - time.monotonic())):
                    if not isinstance(self._child.pipe.recv(), tuple):
                        return
        self.close()


def _cause_of_death(process: BaseProcess) -> str:
    code = process.exitcode or 0
    return signal.Signals(-code).name if code < 0 else f"exit status {code}"
