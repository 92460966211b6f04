"""Threads of the gateway and the worker."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Self

from milscope.errors import MilscopeError


class Repeating:
    """Runs a task at intervals in its own thread. An error is logged, and the task runs again."""

    def __init__(self, task: Callable[[], None], every_seconds: float) -> None:
        self._task = task
        self._every_seconds = every_seconds
        self._due = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._due.set()
        self._thread.join(timeout=1)  # it may be waiting for a frozen server

    def run_soon(self) -> None:
        self._due.set()

    def _repeat(self) -> None:
        log = logging.getLogger("milscope.maintenance")
        last_fault = None
        while not self._stopping:
            try:
                self._task()
                last_fault = None
            except Exception as error:
                if str(error) != last_fault:  # an outage is logged once
                    log.warning(str(error), exc_info=not isinstance(error, MilscopeError))
                last_fault = str(error)
            self._due.wait(self._every_seconds)
            self._due.clear()


def stop_with_supervisor() -> None:
    """Stop this process when `milscope up` ends. That holds its standard input, which then closes."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
