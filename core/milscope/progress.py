"""How long work tells its caller where it is."""

from collections.abc import Callable

# Called with (stage, done, total). It may raise, which stops the work.
ReportProgress = Callable[[str, int, int], None]


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The reporter for callers that show no progress."""
