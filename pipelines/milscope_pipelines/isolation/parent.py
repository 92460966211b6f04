"""Runs analyses in a child process, so that a decoder that crashes or hangs fails one slide only."""

import atexit
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import LOADING_STAGE, ReportProgress, ignore_progress
from milscope.results.analysis import Analysis
from milscope.schemas.features import FeatureSpec
from milscope.schemas.slide import SlideInfo
from milscope.settings import Settings
from milscope_pipelines.analyse.requests import AnalysisRequest
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.isolation.child import STOP, WARM_UP, Done, Host
from milscope_pipelines.isolation.process import Child, start_child

if TYPE_CHECKING:
    from milscope_pipelines.features.embedding.embedder import Embedder

Outcome = TypeVar("Outcome")
_HEARTBEAT_SECONDS = 1
_STOP_GRACE_SECONDS = 3

logger = logging.getLogger(__name__)
# After this the child ends, so that a notebook left open gives back its memory and its GPU.
IDLE_SECONDS = 300
# The variables that change what a child computes with, or where it finds an encoder.
_HEEDED_VARIABLES = ("CUDA_", "HF_", "MILSCOPE_", "_PROXY")


class IsolatedAnalyser:
    """The child is kept between slides, with its encoder loaded, and replaced when it has died."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._child: Child | None = None

    def analyse(
        self, request: AnalysisRequest, report: ReportProgress = ignore_progress, out: Path | None = None
    ) -> Analysis:
        """`report` is called at least once a second; if it raises, the child stops and keeps its features.

        With `out`, the child also writes the result's files there: their pictures need the decoder too.
        """
        return self._ask(partial(Host.analyse, request=request, out=out), report)

    def embed(self, path: Path, spec: FeatureSpec, *, report: ReportProgress, **options: Any) -> Bag:
        """The exact features of every tissue tile, with the options of `Embedder.embed`."""
        return self._ask(partial(Host.embed, path=path, spec=spec, **options), report)

    def check_header(self, path: Path, mpp: float | None, tile_um: float, tile_px: int) -> SlideInfo:
        """Raise if the slide does not open, or has a pixel size that does not suit these tiles."""
        return self._ask(
            partial(Host.check_header, path=path, mpp=mpp, tile=(tile_um, tile_px)), ignore_progress
        )

    def run(
        self,
        work: "Callable[[Embedder, ReportProgress], Outcome]",
        report: ReportProgress,
        decodes: bool = True,
    ) -> Outcome:
        """Call `work` in the child. It goes through a pipe, and so does what it returns.

        A decoder may spin for ever, but work that `decodes` nothing hangs only if it stops using the CPU.
        """
        return cast(Outcome, self._ask(partial(Host.run, work=work), report, decodes))

    def warm_up(self) -> None:
        """Have the child load torch and the default model, without waiting for it."""
        with suppress(ConnectionError):
            self._living_child().pipe.send(WARM_UP)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def _living_child(self) -> Child:
        if self._child is None or self._child.process.poll() is not None:
            self.close()
            self._child = start_child()
            with suppress(ConnectionError):
                self._child.pipe.send(self._settings)
        return self._child

    def _ask(
        self, request: Callable[[Host, ReportProgress], Outcome], report: ReportProgress, decodes: bool = True
    ) -> Outcome:
        child = self._living_child()
        try:
            with suppress(ConnectionError):  # a child that has died is reported as such
                child.pipe.send((self._settings.project, request))
            outcome = self._follow(child, report, decodes)
        except BaseException:
            self._interrupt()
            raise
        if isinstance(outcome, MilscopeError):
            if outcome.code == ErrorCode.INTERNAL_ERROR:
                logger.error("The analysis failed\n%s", *outcome.__notes__)
                self.close()  # a CUDA error, for one, spoils the whole process
            raise outcome
        return cast(Outcome, outcome.outcome)

    def _follow(self, child: Child, report: ReportProgress, decodes: bool) -> Done | MilscopeError:
        progress, silent_seconds = (LOADING_STAGE, 0, 1), 0
        cpu_seconds = 0.0
        while True:
            if child.pipe.poll(_HEARTBEAT_SECONDS):
                try:
                    message = child.pipe.recv()
                except (EOFError, OSError):
                    cause = _cause_of_death(child.process.wait())
                    return self._crashed(f"crashed ({cause}) at the stage {progress[0]!r}", decodes)
                except BaseException:
                    self.close()  # half a message may have been read
                    raise
                if isinstance(message, Done | MilscopeError):
                    return message
                progress, silent_seconds = message, 0
            elif not decodes and cpu_seconds < (used := child.cpu_seconds()):
                cpu_seconds, silent_seconds = used, 0
            elif progress[0] != LOADING_STAGE:
                # Count heartbeats, not clock time: a pause of this process is not the slide's fault.
                silent_seconds += _HEARTBEAT_SECONDS
                if silent_seconds >= self._settings.stall_seconds:
                    return self._crashed(
                        f"made no progress for {silent_seconds} s at the stage {progress[0]!r}", decodes
                    )
            report(*progress)

    def _crashed(self, what_happened: str, decodes: bool) -> MilscopeError:
        self.close()
        message = f"The study {what_happened}. The machine may be short of memory. Run fewer workers on it."
        if decodes:
            message = (
                f"The analysis {what_happened}. The slide may be damaged, or the machine short of memory. "
                "Check that the slide opens elsewhere, or export it again."
            )
        return MilscopeError(ErrorCode.WORKER_CRASHED, message)

    def _interrupt(self) -> None:
        """Stop the child's work. Kill it if it is slow to stop, or its answer could be taken for the next."""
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


@dataclass(frozen=True)
class _Idle:
    analyser: IsolatedAnalyser
    surroundings: object  # all that the child took from this process when it started
    expiry: threading.Timer


# By process id, since a fork must leave its parent's child alone. `pop` and `setdefault` are atomic,
# so two threads never take the same child.
_idle: dict[int, _Idle] = {}


@contextmanager
def borrowed_analyser(settings: Settings) -> Iterator[IsolatedAnalyser]:
    """Yield the idle analyser if it still suits, and otherwise a new one. Nobody else uses it meanwhile."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if any(part in name.upper() for part in _HEEDED_VARIABLES)
    }
    surroundings = (settings, Path.cwd(), variables)
    analyser = _take(surroundings) or IsolatedAnalyser(settings)
    try:
        yield analyser
    finally:
        idle = _Idle(analyser, surroundings, threading.Timer(IDLE_SECONDS, close_idle_analyser))
        idle.expiry.daemon = True
        if _idle.setdefault(os.getpid(), idle) is idle:
            idle.expiry.start()
        else:
            analyser.close()


@atexit.register
def close_idle_analyser() -> None:
    _take(surroundings=None)


def _take(surroundings: object) -> IsolatedAnalyser | None:
    if idle := _idle.pop(os.getpid(), None):
        idle.expiry.cancel()
        if idle.surroundings == surroundings:
            return idle.analyser
        idle.analyser.close()
    return None
