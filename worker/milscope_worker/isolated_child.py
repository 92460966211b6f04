"""The child of an IsolatedAnalyser. It answers each request with progress, and then one outcome."""

import logging
import multiprocessing
import os
import signal
import threading
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milscope.analysis import Analysis
from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings
from milscope.store.atomic import naming_a_full_disk
from milscope_worker.request import AnalysisRequest

if TYPE_CHECKING:
    from milscope_worker.analyser import Analyser

STOP = "stop"

logger = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


def serve(settings: Settings, pipe: "Connection[Any, Any]") -> None:
    # Ctrl-C reaches the whole process group, and the parent decides what happens to the job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    @cache
    def analyser() -> "Analyser":
        from milscope_worker.analyser import Analyser  # torch belongs in this process only

        return Analyser(settings)

    def report(stage: str, done: int, total: int) -> None:
        if pipe.poll():
            raise _StoppedError
        pipe.send((stage, done, total))

    def answer(request: AnalysisRequest, out: Path | None) -> Analysis | MilscopeError | None:
        try:
            with naming_a_full_disk():
                analysis = analyser().analyse(request, report)
                if out:
                    from milscope.exports.folder import write_outputs

                    write_outputs(analysis, request.path, out)
        except _StoppedError:
            return None
        except MilscopeError as error:
            return error
        except MemoryError:
            return MilscopeError(
                ErrorCode.OUT_OF_MEMORY, "The machine ran out of memory. Run fewer workers on it."
            )
        except Exception as error:
            logger.exception("The analysis failed")
            return MilscopeError(
                ErrorCode.INTERNAL_ERROR,
                f"The analysis failed with {type(error).__name__}. The log has the details.",
            )
        return analysis

    try:
        while True:
            if (message := pipe.recv()) != STOP:
                pipe.send(answer(*message))
    except (EOFError, ConnectionError):
        return


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
