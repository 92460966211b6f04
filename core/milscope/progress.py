"""How long work reports its progress, and times its stages."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

from milscope.progress_display import choose_display

# Called with (stage, done, total). It may raise, which stops the work.
ReportProgress = Callable[[str, int, int], None]
# No slide is touched in this stage, and a first download may rightly take long.
LOADING_STAGE = "loading the model"


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The reporter for callers that show no progress."""


@dataclass
class Reporter:
    """Tells the user how work on many slides goes, and keeps the notes for its report."""

    report: ReportProgress = ignore_progress  # the whole work: slides done, or epochs
    say: Callable[[str], None] = lambda text: None
    report_slide: ReportProgress = ignore_progress  # within the slide at hand, at least once a second
    clear_bars: Callable[[], None] = lambda: None  # call it before printing, unless through `say`
    notes: list[str] = field(default_factory=list)

    def for_slide(self, name: str) -> ReportProgress:
        """Return the function that reports progress within this slide."""
        return lambda stage, done, total: self.report_slide(f"{name}: {stage}", done, total)

    def note(self, *texts: str) -> None:
        for text in texts:
            self.notes.append(text)
            self.say(text)


@contextmanager
def reporting(progress: bool | Reporter) -> Iterator[Reporter]:
    """Yield the reporter that a `progress` option asks for: the usual display, none, or the caller's own."""
    if isinstance(progress, Reporter):
        yield replace(progress, notes=[])  # one run's notes must not reach the next one's report
    elif progress:
        with closing(choose_display()) as display:
            yield Reporter(display.report, display.say, display.report_slide, display.close)
    else:
        yield Reporter()


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def skip(self) -> None:
        """Discard the time since the last lap."""
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Add the time since the last lap to this stage."""
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0) + now - self._last
        self._last = now
