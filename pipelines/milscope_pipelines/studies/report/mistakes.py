"""A report's worst mistakes, with pictures of their slides."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from milscope.errors import MilscopeError
from milscope.geometry import Rect
from milscope.reports.answers import MODEL
from milscope.schemas.task import TaskName
from milscope.slides.display import render_region, thumbnail
from milscope.slides.opening import open_slide
from milscope_pipelines.studies.scoring import Scored, ScoredSlide

PICTURE_PX = 192


@dataclass(frozen=True)
class Mistake:
    scored: Scored
    gravity: float
    text: str


def find_mistakes(scored: Sequence[Scored], task: TaskName) -> list[Mistake]:
    """List the mistakes, worst first: wrong calls, large errors, or early events with a low risk."""
    finder = {"number": _errors, "survival": _missed_events}.get(task, _wrong_calls)
    mistakes = [mistake for mistake in finder(scored) if mistake.scored.answer.is_called]
    return sorted(mistakes, key=lambda mistake: -mistake.gravity)


def pictures(scored: ScoredSlide) -> list[bytes]:
    """JPEGs of the slide, then of its strongest tiles. A feature file alone has none."""
    if not scored.file or not scored.file.exists():
        return []
    tiles = scored.strongest_tiles
    regions = [Rect(x, y, tiles.width_px, tiles.height_px) for x, y in tiles.corners_px.tolist()]
    try:
        with open_slide(scored.file) as slide:
            shown = [render_region(slide, region, (PICTURE_PX, PICTURE_PX)) for region in regions]
            return [_jpeg(picture) for picture in (thumbnail(slide, PICTURE_PX), *shown)]
    except MilscopeError:
        return []  # damage elsewhere in the file should not cost the whole report


def _wrong_calls(scored: Sequence[Scored]) -> list[Mistake]:
    return [
        Mistake(
            sample,
            1 - score.probabilities[score.label],
            f"Labelled {score.label}, called {call} at {score.probabilities[call]:.3f}",
        )
        for sample in scored
        if (call := (score := sample.slides[0].score).prediction) and call != score.label
    ]


def _errors(scored: Sequence[Scored]) -> list[Mistake]:
    truths = np.array([sample.answer.sample.target for sample in scored])
    values = np.array([sample.answer.outcomes[MODEL].value for sample in scored])
    return [
        Mistake(sample, abs(value - truth), f"Recorded as {truth:g}, predicted as {value:.4g}")
        for sample, truth, value in zip(scored, truths, values, strict=True)
    ]


def _missed_events(scored: Sequence[Scored]) -> list[Mistake]:
    times, events = np.array([sample.answer.sample.target for sample in scored]).T
    risks = np.array([sample.answer.outcomes[MODEL].risk for sample in scored])
    folds = np.array([sample.answer.fold for sample in scored])
    mistakes = []
    for at in np.flatnonzero(events).tolist():
        share = ((times > times[at]) & (risks > risks[at]))[folds == folds[at]].mean()
        if share:
            text = f"Event at {times[at]:g}, yet {share:.0%} of its fold had a higher risk and lasted longer"
            mistakes.append(Mistake(scored[at], share, text))
    return mistakes


def _jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return file.getvalue()
