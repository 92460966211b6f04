"""Writes a report: one HTML page that loads nothing, its JSON, its charts and predictions.csv."""

import base64
import csv
import io
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from milscope.cohorts.cells import number
from milscope.cohorts.study_folder import PREDICTIONS, REPORT_JSON, REPORT_PAGE, slide_mark
from milscope.results.summary_csv import spreadsheet_text
from milscope.schemas.model_card import without_digests
from milscope.storage.atomic import atomic_file, naming_a_full_disk
from milscope_pipelines.studies.report import wording
from milscope_pipelines.studies.report.building import Study
from milscope_pipelines.studies.report.charts import CHART_FILES, draw_charts
from milscope_pipelines.studies.report.folder import HeldOutResults
from milscope_pipelines.studies.report.mistakes import find_mistakes, pictures
from milscope_pipelines.studies.report.schema import Report, SlideScore

if TYPE_CHECKING:
    import pandas as pd

SHOWN_MISTAKES = 8
FEW_SAMPLES = 20  # of one class, or with an event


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


def write_report(report: Report, study: Study, results: HeldOutResults, folder: Path) -> WrittenReport:
    held_out = [slide.score for sample in (*study.cross_validated, *study.tested) for slide in sample.slides]
    if study.files.is_on_service:
        report = report.model_copy(update={"model": without_digests(report.model)})
    charts = draw_charts(report, study.reported)
    texts = {f"charts/{name}.svg": svg for name, svg in charts.items()}
    texts[PREDICTIONS] = _as_csv([_row(score) for score in held_out])
    texts[REPORT_JSON] = report.model_dump_json(indent=2) + "\n"
    texts[REPORT_PAGE] = _page(report, study, charts, folder)
    with naming_a_full_disk():
        results.publish()
        (folder / "charts").mkdir(exist_ok=True)
    for name in CHART_FILES:  # an earlier report's charts must not pass for this one's
        (folder / "charts" / name).unlink(missing_ok=True)
    for name, text in texts.items():
        with atomic_file(folder / name) as partial:
            partial.write_text(text, encoding="utf-8", newline="")
    return WrittenReport(report, folder, held_out)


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


def _page(report: Report, study: Study, charts: dict[str, str], folder: Path) -> str:
    mistakes, scores = find_mistakes(study.reported, report.model.task), report.scores
    counts = {name: own.slides for name, own in report.classes.items()} or (
        {f"{report.per}s": scores.samples} if scores.events is None else {"events": scores.events}
    )
    shown = []
    for mistake in mistakes[:SHOWN_MISTAKES]:
        slide = mistake.scored.slides[0]
        commands = [
            shlex.join(["milscope", "view", f"{folder / one.score.result}", f"{one.file}"])
            for one in mistake.scored.slides
            if one.file and not study.files.is_on_service
        ]
        urls = [_data_url("jpeg", picture) for picture in pictures(slide)]
        shown.append((mistake, slide.score, urls, commands))
    templates = Environment(
        loader=PackageLoader(__name__, "templates"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["mark"] = lambda name: Markup(slide_mark(name))
    return templates.get_template("report.html").render(
        report=report,
        card=report.model,
        charts={name: _data_url("svg+xml", svg.encode()) for name, svg in charts.items()},
        wording=wording,
        few={name: count for name, count in counts.items() if count < FEW_SAMPLES},
        mistake_count=len(mistakes),
        mistakes=shown,
        is_on_service=study.files.is_on_service,
    )


def _data_url(kind: str, picture: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
