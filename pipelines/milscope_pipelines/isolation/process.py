"""Starts the process that decodes and embeds. It imports little, so a command can call it first of all."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

# The child ignores Ctrl-C, which reaches the whole process group: its parent decides what happens to the job.
# Its torch threads sleep when idle. By default they spin, which is very slow where processes share cores.
# Its large tensors get huge pages, since faulting in small ones takes a third of a fit on large bags.
_PROGRAM = """
import gc, os, signal, sys
gc.disable()  # until `serve` has done its imports
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.path[:] = sys.argv[3:]
from milscope_pipelines.isolation.child import serve
serve(int(sys.argv[1]), sys.argv[2].split())
"""
EMBEDDING_MODULES = ("milscope_pipelines.analyse.analyser",)
FITTING_MODULES = ("milscope_pipelines.studies.study", "torch._dynamo")  # torch's optimisers import the last


@dataclass(frozen=True)
class Child:
    process: "subprocess.Popen[bytes]"
    pipe: "Connection[Any, Any]"

    def cpu_seconds(self) -> float:
        import psutil

        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.pipe.close()


_started_early: list[Child] = []


def start_child(imports: Sequence[str] = ()) -> Child:
    """Start a new interpreter. A multiprocessing child would run the caller's script again."""
    if _started_early:
        return _started_early.pop()
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        command = [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), " ".join(imports)]
        process = subprocess.Popen(
            [*command, *map(os.fspath, sys.path)], stdin=subprocess.PIPE, pass_fds=[theirs.fileno()]
        )
    return Child(process, ours)


@contextmanager
def child_started_early(imports: Sequence[str] = ()) -> Iterator[None]:
    """Start the child that this block will ask for, so that both processes do their imports at once.

    The child usually checks a slide's header before it loads torch. It does these `imports` first, which
    suits a caller that is about to load torch too.
    """
    if "milscope_pipelines.isolation.parent" not in sys.modules:  # otherwise this one has done them
        _started_early.append(start_child(imports))
    try:
        yield
    finally:
        while _started_early:
            _started_early.pop().kill()
