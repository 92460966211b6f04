"""Runs analyses in a child process, so that a decoder that crashes or hangs fails one slide only."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress, ignore_progress
from milscope.results.analysis import Analysis
from milscope.schemas.features import FeatureSpec
from milscope.schemas.slide import SlideInfo
from milscope.settings import Settings
from milscope_pipelines.analyse.isolated_child import STOP, Answer, Errand, HeaderCheck, Question
from milscope_pipelines.analyse.requests import LOADING_STAGE, AnalysisRequest, EmbeddingRequest
from milscope_pipelines.features.bag import Bag

if TYPE_CHECKING:
    from milscope_pipelines.features.embedding.embedder import Embedder

Outcome = TypeVar("Outcome")
_HEARTBEAT_SECONDS = 1
_STOP_GRACE_SECONDS = 3
# Ctrl-C reaches the whole process group, and the parent decides what happens to the job.
_CHILD_PROGRAM = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from milscope_pipelines.analyse.isolated_child import serve
serve(int(sys.argv[1]))
"""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Child:
    process: "subprocess.Popen[bytes]"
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

    def run(self, work: "Callable[[Embedder, ReportProgress], Outcome]", report: ReportProgress) -> Outcome:
        """Call `work` in the child. It is pickled, and so is what it returns."""
        done = self._ask(Errand(work), report)
        assert isinstance(done, Errand)
        return cast(Outcome, done.outcome)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.process.kill()
            child.process.communicate()
            child.pipe.close()

    def _ask(self, question: Question, report: ReportProgress) -> Answer:
        if self._child is None or self._child.process.poll() is not None:
            self.close()
            self._child = self._start()
        try:
            with suppress(ConnectionError):  # a child that has died is reported as such
                self._child.pipe.send(question)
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
        """Start a new interpreter. Those of multiprocessing would run the caller's script again."""
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            command = [sys.executable, "-P", "-c", _CHILD_PROGRAM, str(theirs.fileno())]
            process = subprocess.Popen(
                [*command, *map(os.fspath, sys.path)], stdin=subprocess.PIPE, pass_fds=[theirs.fileno()]
            )
        ours.send(self._settings)
        return _Child(process, ours)

    def _follow(self, child: _Child, report: ReportProgress) -> Answer | MilscopeError:
        progress, silent_seconds = (LOADING_STAGE, 0, 1), 0
        while True:
            if child.pipe.poll(_HEARTBEAT_SECONDS):
                try:
                    message = child.pipe.recv()
                except (EOFError, OSError):
                    cause = _cause_of_death(child.process.wait())
                    return self._crashed(f"crashed ({cause}) at the stage {progress[0]!r}")
                except BaseException:
                    self.close()  # half a message may have been read
                    raise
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
        """Keep the child only if it stops in time: its late answer would pass for the next slide's."""
        deadline, has_stopped = time.monotonic() + _STOP_GRACE_SECONDS, False
        try:
            with suppress(EOFError, OSError):
                if self._child:
                    self._child.pipe.send(STOP)
                    while not has_stopped and self._child.pipe.poll(max(0, deadline - time.monotonic())):
                        has_stopped = not isinstance(self._child.pipe.recv(), tuple)
        finally:
            if not has_stopped:  # also after a second Ctrl-C
                self.close()


def _cause_of_death(code: int) -> str:
    return signal.Signals(-code).name if code < 0 else f"exit status {code}"
