"""Writes a report: its page, its JSON, its charts, predictions.csv and the held-out results."""

import csv
import io
import shlex
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from milscope.cohorts.cells import number
from milscope.errors import MilscopeError
from milscope.geometry import Rect
from milscope.reports import wording
from milscope.reports.answers import MODEL
from milscope.reports.page import data_url, draw_page
from milscope.reports.schema import PageData, Report, ShownMistake, SlideScore
from milscope.reports.study_folder import CHARTS, PAGE_DATA, PREDICTIONS, REPORT_JSON, REPORT_PAGE, write_text
from milscope.results.file_names import remove_earlier_result
from milscope.results.summary_csv import spreadsheet_text
from milscope.schemas.model_card import without_digests
from milscope.schemas.task import TaskName
from milscope.slides.display import render_region, thumbnail
from milscope.slides.opening import open_slide
from milscope.storage.atomic import PARTIAL_PREFIX, naming_a_full_disk
from milscope.storage.free_space import require_space
from milscope_models.devices import one_thread
from milscope_pipelines.studies.report.building import HeldOutScores
from milscope_pipelines.studies.report.charts import CHART_FILES, draw_charts
from milscope_pipelines.studies.scoring import RESULTS, Scored, ScoredSlide

if TYPE_CHECKING:
    import pandas as pd

PICTURE_PX = 192
SHOWN_MISTAKES = 8
# Upper estimates of the disk space for a result with ten maps.
BYTES_A_SLIDE, BYTES_A_TILE = 32_000, 64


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


@dataclass(frozen=True, repr=False)
class WrittenReport:
    """What `train` and `evaluate` return. Printed, it is the summary that the commands show."""

    report: Report  # as in report.json
    folder: Path
    held_out: Sequence[SlideScore]  # of the folds and of the test slides

    @property
    def predictions(self) -> "pd.DataFrame":
        """One row for each held-out slide."""
        import pandas as pd

        return pd.DataFrame(map(_row, self.held_out))

    def __repr__(self) -> str:
        return f"{wording.summary(self.report)}\nReport: {self.folder / 'report.html'}"


def check_report_folder(folder: Path, tile_counts: Sequence[int] = ()) -> None:
    """Raise if the report cannot be written there. Call this before the slow work, so that none is wasted."""
    size_bytes = sum(BYTES_A_SLIDE + BYTES_A_TILE * count for count in tile_counts)
    require_space(folder, size_bytes, "The report", "Choose another `out`.")


@contextmanager
def waiting_results(report_folder: Path) -> Iterator[Path]:
    """Yield a hidden folder for the results, so that a failed run leaves an earlier report intact."""
    waiting = report_folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}"
    waiting.mkdir(parents=True)
    try:
        yield waiting
    finally:
        shutil.rmtree(waiting, ignore_errors=True)


def write_report(
    report: Report, scores: HeldOutScores, results: Sequence[Path], folder: Path, *, is_on_service: bool
) -> WrittenReport:
    """`results` are the folders into which the fits have put their slides' results."""
    held_out = [it.score for sample in (*scores.cross_validated, *scores.tested) for it in sample.slides]
    if is_on_service:
        report = report.model_copy(update={"model": without_digests(report.model)})
    with one_thread():
        charts, data = draw_charts(report, scores.reported), _page_data(scores, folder, is_on_service)
    texts = {f"{CHARTS}/{name}.svg": svg for name, svg in charts.items()}
    texts[PREDICTIONS] = _as_csv([_row(score) for score in held_out])
    texts[REPORT_JSON] = report.model_dump_json(indent=2) + "\n"
    texts[REPORT_PAGE] = draw_page(report, data, charts)
    if is_on_service:  # which draws the page again when a slide is deleted
        texts[PAGE_DATA] = data.model_dump_json()
    with naming_a_full_disk():
        # A step on the service leaves the fits' folders whole, since it may be taken again.
        _publish(results, folder / RESULTS, shutil.copy if is_on_service else Path.replace)
        (folder / CHARTS).mkdir(exist_ok=True)
    for name in CHART_FILES:  # an earlier report's charts must not pass for this one's
        (folder / CHARTS / name).unlink(missing_ok=True)
    for name, text in texts.items():
        write_text(folder / name, text)
    return WrittenReport(report, folder, held_out)


def _publish(results: Sequence[Path], folder: Path, transfer: Callable[[Path, Path], object]) -> None:
    """Replace an earlier report's results. Any other file in their folder stays."""
    for earlier in [file.parent for file in folder.glob("*/tiles.npz")]:
        remove_earlier_result(earlier)
        with suppress(OSError):
            earlier.rmdir()
    for file in [file for of_fit in results for file in of_fit.glob("*/*")]:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        transfer(file, folder / file.parent.name / file.name)


def _row(score: SlideScore) -> dict[str, object]:
    row: dict[str, object] = score.model_dump(
        include={"slide", "patient", "fold", "label", "event", "prediction"}
    )
    if score.event is not None:
        row["event"] = int(score.event)
    return row | ({f"prob_{name}": it for name, it in score.probabilities.items()} or score.figures)


def _as_csv(rows: Sequence[dict[str, object]]) -> str:
    def safe(cell: object) -> object:
        # A negative number is no formula.
        return spreadsheet_text(cell) if isinstance(cell, str) and number(cell) is None else cell

    text = io.StringIO()
    # Quoted, so that a semicolon in a name starts no new cell where that is the separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([rows[0].keys(), *(map(safe, row.values()) for row in rows)])
    return text.getvalue()


def _page_data(scores: HeldOutScores, folder: Path, is_on_service: bool) -> PageData:
    mistakes, shown = find_mistakes(scores.reported, scores.card.task), []
    for mistake in mistakes[:SHOWN_MISTAKES]:
        first, *others = slides = mistake.scored.slides
        commands = [
            shlex.join(["milscope", "view", f"{folder / one.score.result}", f"{one.file}"])
            for one in slides
            if one.file and not is_on_service
        ]
        shown.append(
            ShownMistake(
                slide=first.score.slide,
                other_slides=len(others),
                text=mistake.text,
                pictures=[data_url("jpeg", picture) for picture in pictures(first)],
                commands=commands,
            )
        )
    return PageData(mistakes=shown, mistake_count=len(mistakes), is_on_service=is_on_service)
