"""The files that a study leaves on the service, and how one slide is erased from them."""

import csv
import html
import io
import json
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from milscope.cohorts.cells import number
from milscope.reports.schema import PageData, Report, ShownMistake
from milscope.reports.wording import UNUSED_ANNOTATIONS
from milscope.results.summary_csv import spreadsheet_text
from milscope.schemas.base import Schema
from milscope.schemas.cohorts import StudySlide
from milscope.storage.atomic import atomic_file

REPORT_PAGE, REPORT_JSON, PREDICTIONS = "report.html", "report.json", "predictions.csv"
INDEX, PAGE_DATA, CHARTS = "slides.json", "page.json", "charts"
NEW_MODEL = "model"  # a folder, until the model is in the store
_MISTAKE_IN_RELEASE_2 = re.compile(
    r'class="mistake">\s*<p><b>(.*?)</b>(?:, with (\d+) more of its patient)?'
    r"<br>(.*?)<br>.*?<div>(.*?)</div>",
    re.DOTALL,
)


class StudyIndex(Schema):
    slides: list[StudySlide]
    result_folders: dict[str, str] = {}  # by slide, relative to the study's folder

    @classmethod
    def load(cls, folder: Path) -> "StudyIndex":
        return cls.model_validate_json((folder / INDEX).read_bytes())

    def save(self, folder: Path) -> None:
        write_text(folder / INDEX, self.model_dump_json())


def erase_slides(folder: Path, names: Collection[str]) -> None:
    """Erase these slides' results, rows and pictures, and draw the report again. Its scores stay."""
    index = StudyIndex.load(folder)
    kept = [slide for slide in index.slides if slide.slide not in names]
    patients = {slide.patient for slide in index.slides} - {slide.patient for slide in kept}
    for name in index.result_folders.keys() & names:
        shutil.rmtree(folder / index.result_folders[name], ignore_errors=True)
    write_text(folder / PREDICTIONS, _csv_without((folder / PREDICTIONS).read_bytes().decode(), names))
    if (folder / REPORT_JSON).exists():
        _erase_from_report(folder, names, filter(None, patients))
    # Last, so that the erasing is taken up again after a crash.
    folders = {name: path for name, path in index.result_folders.items() if name not in names}
    StudyIndex(slides=kept, result_folders=folders).save(folder)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def _erase_from_report(folder: Path, names: Collection[str], patients: Iterable[str]) -> None:
    from milscope.reports.page import draw_page  # every command imports this module, and few need Jinja

    data = _page_data(folder)
    mistakes = [mistake for mistake in data.mistakes if mistake.slide not in names]
    data = data.model_copy(update={"mistakes": mistakes, "has_deleted_slides": True})
    write_text(folder / PAGE_DATA, data.model_dump_json())

    report = json.loads((folder / REPORT_JSON).read_bytes())  # not as a Report, so that it keeps its format
    for key in ("slides", "left_out"):
        report[key] = [row for row in report[key] if row["slide"] not in names]
    for split in report["training"]["slides"].values() if report["training"] else ():
        split[:] = [name for name in split if name not in names]
    notes = [note for note in report["notes"] if not note.startswith(UNUSED_ANNOTATIONS)]
    report["notes"] = [without_names(note, [*names, *patients]) for note in notes]
    write_text(folder / REPORT_JSON, json.dumps(report, indent=2, ensure_ascii=False) + "\n")

    charts = {path.stem: path.read_text(encoding="utf-8") for path in (folder / CHARTS).glob("*.svg")}
    write_text(folder / REPORT_PAGE, draw_page(Report.model_validate(report), data, charts))


def _page_data(folder: Path) -> PageData:
    """Release 0.2 kept the mistakes and their pictures only in the page, so they are read from there once."""
    if (folder / PAGE_DATA).exists():
        return PageData.model_validate_json((folder / PAGE_DATA).read_bytes())
    page = (folder / REPORT_PAGE).read_text(encoding="utf-8")
    mistakes = [
        ShownMistake(
            slide=html.unescape(slide),
            other_slides=int(others or 0),
            text=html.unescape(text),
            pictures=re.findall('src="(.*?)"', pictures),
        )
        for slide, others, text, pictures in _MISTAKE_IN_RELEASE_2.findall(page)
    ]
    count = re.search(r" of (\d+), the most confident first", page)
    return PageData(mistakes=mistakes, mistake_count=count[1] if count else len(mistakes), is_on_service=True)


def without_names(note: str, names: Collection[str]) -> str:
    """A name that is only digits goes where its row follows it. Elsewhere those digits are a count."""
    for name in sorted(names, key=len, reverse=True):
        row = r"( \(row \d+\))" + ("" if name.isdecimal() else "?")
        note = re.sub(rf"(?<![\w.-]){re.escape(name)}{row}(?![\w-]|\.\w)", "(deleted)", note)
    return note


def _csv_without(text: str, names: Collection[str]) -> str:
    """The slide is the first column. The other rows keep their very characters."""
    cells = {*map(spreadsheet_text, names), *(name for name in names if number(name) is not None)}
    lines: Sequence[str] = io.StringIO(text, newline="").readlines()
    reader, kept, start = csv.reader(lines), list[str](), 0
    for row in reader:
        if start == 0 or row[0] not in cells:
            kept += lines[start : reader.line_num]
        start = reader.line_num
    return "".join(kept)
