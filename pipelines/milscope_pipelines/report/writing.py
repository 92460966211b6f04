"""Writes a report as JSON and as one HTML page that loads nothing, and sums it up for the terminal."""

import base64
import io
import tempfile
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect
from milscope.slides.display import render_region, thumbnail
from milscope.slides.opening import open_slide
from milscope.storage.atomic import atomic_file
from milscope_pipelines.cohort.scoring import Scored
from milscope_pipelines.report.charts import NAMES, draw_charts
from milscope_pipelines.report.metrics import Estimate
from milscope_pipelines.report.schema import Report

SHOWN_MISTAKES = 8
PICTURE_PX = 192
FEW_SLIDES = 20  # of one class


def make_folder(folder: Path) -> None:
    """Call it before the long work, so that a bad path wastes none."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"The report cannot go in {folder} ({error.strerror}). Choose another `out`.",
        ) from error


def write_report(report: Report, scored: Sequence[Scored], folder: Path) -> None:
    with atomic_file(folder / "report.json") as partial:
        partial.write_text(report.model_dump_json(indent=2) + "\n", encoding="utf-8")
    mistakes = [slide for slide in scored if slide.score.prediction not in (None, slide.score.label)]
    mistakes.sort(key=lambda slide: slide.score.probabilities[slide.score.label])
    templates = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html").render(
        report=report,
        charts=draw_charts(report),
        names=NAMES,
        few=[name for name, scores in report.classes.items() if scores.slides < FEW_SLIDES],
        mistake_count=len(mistakes),
        mistakes=[(slide.score, _pictures(slide)) for slide in mistakes[:SHOWN_MISTAKES]],
    )
    with atomic_file(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")


def summary(report: Report) -> str:
    scores = report.scores
    lines = {
        "Slides": f"{scores.slides} of {scores.patients} patients; {scores.no_calls} with no call",
        "AUC": _text(scores.auc),
        "Macro-F1": _text(scores.macro_f1),
    }
    if len(report.heads) > 1:
        lines |= {f"AUC, {NAMES[head]} alone": _text(own.auc) for head, own in report.heads.items()}
    if report.training and (folds := report.training.cross_validation) and report.training.slides["test"]:
        lines["AUC, cross-validated"] = _text(folds.pooled.auc)
    for kind, found in report.localisation.items():
        lines[NAMES[kind]] = f"average precision {found.average_precision:.3f}, FROC {found.froc:.3f}"
    if report.left_out:
        lines["Could not be embedded"] = ", ".join(slide.slide for slide in report.left_out)
    return "\n".join([report.basis, *(f"  {title:<24}{text}" for title, text in lines.items())])


def _text(estimate: Estimate | None) -> str:
    if estimate is None:
        return "undefined: all slides are of one class"
    return f"{estimate.value:.3f} (95% interval {estimate.low:.3f} to {estimate.high:.3f})"


def _pictures(scored: Scored) -> list[str]:
    """The slide, then its strongest tiles. A feature file has none."""
    if not isinstance(scored.entry.source, Path):
        return []
    tiles = scored.strongest_tiles
    regions = [Rect(x, y, tiles.width_px, tiles.height_px) for x, y in tiles.corners_px.tolist()]
    try:
        with open_slide(scored.entry.source) as slide:
            shown = [render_region(slide, region, (PICTURE_PX, PICTURE_PX)) for region in regions]
            return [_data_url(picture) for picture in (thumbnail(slide, PICTURE_PX), *shown)]
    except MilscopeError:
        return []  # damage elsewhere in the file should not cost the whole report


def _data_url(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
