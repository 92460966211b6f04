"""The one loop over slides, for predicting, embedding, checking a cohort and training."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, ReportProgress
from milscope.storage.atomic import naming_a_full_disk


class Named(Protocol):
    @property
    def name(self) -> str: ...


Slide = TypeVar("Slide", bound=Named)
Value = TypeVar("Value")


def each_slide(
    slides: Sequence[Slide], stage: str, work: Callable[[Slide, ReportProgress], Value], reporter: Reporter
) -> Iterator[tuple[Slide, Value | MilscopeError]]:
    """Yield each slide with what `work` gave for it, or with its error: one failure stops no other slide.

    A missing encoder is the exception. No other slide would fare better, so its error is yielded for
    this slide and then raised.
    """
    for done, slide in enumerate(slides):
        reporter.report(stage, done, len(slides))
        try:
            with naming_a_full_disk():
                outcome: Value | MilscopeError = work(slide, reporter.for_slide(slide.name))
        except MilscopeError as error:
            outcome = error
        reporter.report(stage, done + 1, len(slides))
        yield slide, outcome
        if isinstance(outcome, MilscopeError) and outcome.code == ErrorCode.ENCODER_UNAVAILABLE:
            raise outcome
