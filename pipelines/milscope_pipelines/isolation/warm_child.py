"""Keeps one idle child between the library's calls, so that the next call finds its encoder loaded."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from milscope.settings import Settings
from milscope_pipelines.isolation.parent import IsolatedAnalyser

# After this the child ends, so that a notebook left open gives back its memory and its GPU.
IDLE_SECONDS = 300
# The variables that change what a child computes with, or where it finds an encoder.
_HEEDED_VARIABLES = ("CUDA_", "HF_", "MILSCOPE_", "_PROXY")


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
