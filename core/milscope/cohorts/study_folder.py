"""The files that a study leaves on the service, and how one slide is erased from them."""

import csv
import hashlib
import io
import json
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from milscope.cohorts.cells import number
from milscope.results.summary_csv import spreadsheet_text
from milscope.schemas.base import Schema
from milscope.schemas.cohorts import StudySlide
from milscope.storage.atomic import atomic_file

REPORT_PAGE, REPORT_JSON, PREDICTIONS = "report.html", "report.json", "predictions.csv"
INDEX = "slides.json"
NEW_MODEL = "model"  # a folder, until the model is in the store


class StudyIndex(Schema):
    slides: list[StudySlide]
    result_folders: dict[str, str] = {}  # by slide, relative to the study's folder

    @classmethod
    def load(cls, folder: Path) -> "StudyIndex":
        return cls.model_validate_json((folder / INDEX).read_bytes())

    def save(self, folder: Path) -> None:
        with atomic_file(folder / INDEX) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")


def slide_mark(name: str) -> str:
    """Return the comment that stands before and after each part of report.html about this slide."""
    return f"<!--{hashlib.sha256(name.encode()).hexdigest()[:16]}-->"


def erase_slides(folder: Path, names: Collection[str]) -> None:
    """Erase these slides' results, rows and pictures. The scores of the whole cohort stay as they were."""
    index = StudyIndex.load(folder)
    for name in index.result_folders.keys() & names:
        shutil.rmtree(folder / index.result_folders[name], ignore_errors=True)
    for file, edit in (
        (REPORT_PAGE, _page_without),
        (REPORT_JSON, _json_without),
        (PREDICTIONS, _csv_without),
    ):
        _rewrite(folder / file, edit, names)
    # Last, so that the erasing is taken up again after a crash.
    StudyIndex(
        slides=[slide for slide in index.slides if slide.slide not in names],
        result_folders={name: path for name, path in index.result_folders.items() if name not in names},
    ).save(folder)


def _rewrite(path: Path, edit: Callable[[str, Collection[str]], str], names: Collection[str]) -> None:
    if path.exists():
        with atomic_file(path) as partial:
            partial.write_bytes(edit(path.read_bytes().decode(), names).encode())


def _page_without(page: str, names: Collection[str]) -> str:
    marks = "|".join(map(slide_mark, names))
    page = re.sub(rf"({marks}).*?\1", "", page, flags=re.DOTALL)
    return page.replace('<p id="deleted" hidden>', '<p id="deleted">')


def _json_without(text: str, names: Collection[str]) -> str:
    report = json.loads(text)
    for key in ("slides", "left_out"):
        report[key] = [row for row in report[key] if row["slide"] not in names]
    for split in report["training"]["slides"].values() if report["training"] else ():
        split[:] = [name for name in split if name not in names]
    return json.dumps(report, indent=2, ensure_ascii=False) + "\n"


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
