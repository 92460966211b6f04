"""Keeps recently used slides and analyses open in a decoder process."""

import os
import signal
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, cast

from milscope.results.analysis import Analysis
from milscope.slides.opening import open_slide
from milscope.slides.slide import Slide

Held = TypeVar("Held")
Returned = TypeVar("Returned")
Arguments = TypeVarTuple("Arguments")

_MOST_HELD = 4
_IDLE_SECONDS = 120


@dataclass(frozen=True)
class SlideFile:
    path: Path
    version: str  # changes with the file's pixels


def perform(task: Callable[[*Arguments], Returned], arguments: tuple[*Arguments]) -> Returned:
    with _shelf().lock:
        return task(*arguments)


def held_slide(file: SlideFile) -> Slide:
    return _shelf().take(file.path, file.version, lambda: open_slide(file.path))


def held_analysis(folder: Path) -> Analysis:
    return _shelf().take(folder, "", lambda: nullcontext(Analysis.load(folder)))


@dataclass
class _Entry:
    value: Any
    closer: ExitStack
    used_at: float = 0


class _Shelf:
    """The slides and analyses last used. Those deleted or idle are closed within a second."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._entries: OrderedDict[tuple[Path, str], _Entry] = OrderedDict()

    def take(self, path: Path, version: str, load: Callable[[], AbstractContextManager[Held]]) -> Held:
        key = (path, version)
        if key not in self._entries:
            closer = ExitStack()
            self._entries[key] = _Entry(closer.enter_context(load()), closer)
        self._entries.move_to_end(key)
        self._entries[key].used_at = time.monotonic()
        if len(self._entries) > _MOST_HELD:
            self._entries.popitem(last=False)[1].closer.close()
        return cast(Held, self._entries[key].value)

    def tidy(self) -> None:
        for key, entry in list(self._entries.items()):
            if time.monotonic() - entry.used_at > _IDLE_SECONDS or not os.access(key[0], os.R_OK):
                self._entries.pop(key).closer.close()


@cache
def _shelf() -> _Shelf:
    """Return this process's cache. The first call also sets up the process's signals and its watcher."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the gateway stops us
    # Nobody reads this process's standard error: libtiff's warnings would fill the pipe, and block.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    shelf = _Shelf()
    threading.Thread(target=_watch, args=(shelf, os.getppid()), daemon=True).start()
    return shelf


def _watch(shelf: _Shelf, gateway_pid: int) -> None:
    while os.getppid() == gateway_pid:
        time.sleep(0.5)
        if shelf.lock.acquire(timeout=0.5):
            try:
                shelf.tidy()
            finally:
                shelf.lock.release()
    os._exit(0)  # the gateway was killed, perhaps while a decoder hangs
