"""Splits a text file or a workbook into rows of cells. Damage is refused, and never loses rows."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
from bs4.dammit import UnicodeDammit

from milscope.errors import ErrorCode, MilscopeError

SEPARATORS = (",", ";", "\t", "|", " ")
MOST_TITLE_ROWS = 50
MOST_WORKBOOK_BYTES = 64 * 2**20  # once it is unpacked
MOST_WORKBOOK_CELLS = 5_000_000  # with the empty ones that lie before a cell in use
_MOST_PACKING = 100  # a real workbook unpacks to about ten times its size

Cells = list[str]
NumberedRows = Iterable[tuple[int, Cells]]  # from 1, as a spreadsheet shows them


@dataclass(frozen=True)
class Layout:
    """One way to read a file: a workbook's sheet, or text cut at one separator."""

    top: list[Cells]  # the rows among which the header is
    rows: Callable[[Cells], NumberedRows]  # given the header, all rows that are not empty
    sheet: str | None = None


def layouts_of(path: Path) -> list[Layout]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise invalid_table(path, f"cannot be opened ({error.strerror}).") from error
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _Workbook(path, content).layouts()
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    lines = io.StringIO(f"{text}\n", newline=None).readlines()
    if damaged := next((number for number, line in enumerate(lines, 1) if "\0" in line), None):
        raise invalid_table(
            path, f"has a NUL character in row {damaged}: it is damaged, or not text. Save it as CSV or xlsx."
        )
    return [Layout(_top(lines, mark), partial(_text_rows, path, lines, mark)) for mark in SEPARATORS]


def invalid_table(path: Path, reason: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, f"{path.name} {reason}")


def _top(lines: list[str], mark: str) -> list[Cells]:
    top: list[Cells] = []
    with suppress(csv.Error):  # it is reported if this separator is the one
        top.extend(
            map(_tidy, islice(csv.reader(lines, delimiter=mark, skipinitialspace=True), MOST_TITLE_ROWS))
        )
    return top


def _text_rows(path: Path, lines: list[str], mark: str, header: Cells) -> NumberedRows:
    reader, number, start = csv.reader(lines, delimiter=mark, skipinitialspace=True), 1, 0
    try:
        for record in reader:
            if "\n" in "".join(record):
                _check_is_one_row(lines[start : reader.line_num], mark, len(header))
            if any(cells := _tidy(record)):
                yield number, cells
            number, start = number + 1, reader.line_num
    except csv.Error as error:
        raise invalid_table(
            path,
            f'has a quote (") in row {number} that does not end in its cell, so later rows would be lost. '
            "Remove that quote.",
        ) from error


def _check_is_one_row(lines: list[str], mark: str, columns: int) -> None:
    """Tell a cell of several lines from a stray quote, which runs to the file's end or to the next one."""
    next(csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True))
    # With two columns both are in use, so rows that ended up in a cell cannot go unnoticed.
    if columns > 2 and all(line.count(mark) >= columns - 1 for line in lines if line.strip()):
        raise csv.Error("each line is a whole row")


class _Workbook:
    """Read as a stream, since openpyxl would otherwise make every cell up to the furthest one in use."""

    def __init__(self, path: Path, content: bytes) -> None:
        self._path, self._cells_left = path, MOST_WORKBOOK_CELLS
        with self._naming_damage():
            unpacked_bytes = sum(member.file_size for member in ZipFile(io.BytesIO(content)).infolist())
            if unpacked_bytes > min(MOST_WORKBOOK_BYTES, _MOST_PACKING * len(content)):
                raise self._too_large()
            book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False
            )
            self._sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]

    def layouts(self) -> list[Layout]:
        return [
            Layout(list(islice(self._all_rows(it), MOST_TITLE_ROWS)), partial(self._rows, it), it.title)
            for it in self._sheets
        ] or [Layout([], lambda header: ())]

    def _rows(self, sheet: Any, header: Cells) -> NumberedRows:
        return ((number, cells) for number, cells in enumerate(self._all_rows(sheet), 1) if cells)

    def _all_rows(self, sheet: Any) -> Iterator[Cells]:
        with self._naming_damage():
            sheet.reset_dimensions()  # the size that a file states may be vast, or too small
            for values in sheet.iter_rows(values_only=True):
                self._cells_left -= len(values) or 1
                if self._cells_left < 0:
                    raise self._too_large()
                yield _tidy(values) if values.count(None) < len(values) else []

    def _too_large(self) -> MilscopeError:
        message = f"{self._path.name} is too large a workbook. Save its table as CSV."
        return MilscopeError(ErrorCode.TOO_LARGE, message)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except MilscopeError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip, XML and number parsers raise
            reason = "is damaged, locked with a password, or no workbook. Save it again, as xlsx or CSV."
            raise invalid_table(self._path, reason) from error


def _tidy(values: Iterable[object]) -> Cells:
    return ["" if value is None else unicodedata.normalize("NFC", str(value)).strip() for value in values]
