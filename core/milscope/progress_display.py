"""Shows progress: as bars in a terminal or a notebook, and as plain lines in a log."""

import html
import sys
import threading
from abc import ABC, abstractmethod
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rich.live import Live

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_NOTEBOOK_UPDATES = 0.25
_SECONDS_OF_SPEED_ESTIMATE = 3600  # one slide may take many minutes


class _Stage(NamedTuple):
    name: str
    done: int
    total: int

    def __str__(self) -> str:
        return f"{self.name} {self.done}/{self.total}"


class Display(ABC):
    """Shows the stage of the whole work and, while a slide is at hand, the stage of that slide."""

    def __init__(self) -> None:
        self._stages: list[_Stage] = []
        self._shown_at = monotonic()

    def report(self, stage: str, done: int, total: int) -> None:
        self._stages = [_Stage(stage, done, total)]
        self._show()

    def report_slide(self, stage: str, done: int, total: int) -> None:
        self._stages[1:] = [_Stage(stage, done, total)]
        self._show()

    def say(self, text: str) -> None:
        self.close()
        print(text, file=sys.stderr, flush=True)

    @abstractmethod
    def close(self) -> None:
        """Take the bars away. The next report brings them back."""

    @abstractmethod
    def _show(self) -> None: ...

    def _as_text(self) -> str:
        return "; ".join(map(str, self._stages))


def choose_display() -> Display:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookBars(ipython.display)
    # The bars of several threads would draw over each other.
    if sys.stderr and sys.stderr.isatty() and threading.current_thread() is threading.main_thread():
        return _TerminalBars()
    return _Lines()


class _Lines(Display):
    """Prints a line when a stage is first reached, and one every ten seconds."""

    def __init__(self) -> None:
        super().__init__()
        self._reached: set[str] = set()

    def close(self) -> None:
        pass

    def _show(self) -> None:
        stage = self._stages[0].name
        if stage not in self._reached or monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._reached.add(stage)
            self._shown_at = monotonic()
            self.say(self._as_text())


class _TerminalBars(Display):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        super().__init__()
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            speed_estimate_period=_SECONDS_OF_SPEED_ESTIMATE,
        )
        self._live: Live | None = None

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None  # started again, it would erase the lines that were printed meanwhile

    def _show(self) -> None:
        from rich.live import Live

        bars = self._bars
        if [task.description for task in bars.tasks[:1]] != [self._stages[0].name]:
            for task in bars.tasks:
                bars.remove_task(task.id)
        for task in bars.tasks[1:]:
            if task.description != self._stages[-1].name:  # a new stage gets a new estimate of its time
                bars.remove_task(task.id)
        for stage in self._stages[len(bars.tasks) :]:
            bars.add_task(stage.name, completed=stage.done, total=stage.total)
        for task, stage in zip(bars.tasks, self._stages, strict=True):
            bars.update(task.id, completed=stage.done, total=stage.total)
        if self._live is None:
            # Standard output is left alone, since results may be piped elsewhere.
            self._live = Live(bars, console=bars.console, transient=True, redirect_stdout=False)
            self._live.start(refresh=True)


class _NotebookBars(Display):
    """Shows bars as plain HTML, which a notebook can display with no widgets installed."""

    def __init__(self, ipython_display: Any) -> None:
        super().__init__()
        self._output = ipython_display.display({"text/plain": ""}, raw=True, display_id=True)
        self._is_shown = False

    def close(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)
        self._is_shown = False

    def _show(self) -> None:
        if self._is_shown and monotonic() - self._shown_at < _SECONDS_BETWEEN_NOTEBOOK_UPDATES:
            return
        self._is_shown, self._shown_at = True, monotonic()
        bars = "<br>".join(
            f'<progress value="{stage.done}" max="{stage.total}"></progress> {html.escape(str(stage))}'
            for stage in self._stages
        )
        self._output.update({"text/html": bars, "text/plain": self._as_text()}, raw=True)
