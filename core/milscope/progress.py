"""How long work reports its progress, and times its stages."""

import time
from collections.abc import Callable

# Called with (stage, done, total). It may raise, which stops the work.
ReportProgress = Callable[[str, int, int], None]


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The reporter for callers that show no progress."""


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Give the time since the last lap to this stage."""
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0) + now - self._last
        self._last = now
