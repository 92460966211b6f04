"""Reads named columns from a CSV, TSV or xlsx file as people save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import openpyxl

from milscope.errors import ErrorCode, MilscopeError

SEPARATORS = (",", ";", "\t", "|", " ")
MAX_TITLE_ROWS = 50

Cells = list[str]
# Each column, and the headings that mean it, best first, in lower case with letters and digits only.
Headings = Mapping[str, Sequence[str]]

SLIDE_HEADINGS = ("slide", "slidepath", "path", "filepath", "filename", "file", "slideid", "slidename", "wsi")


@dataclass(frozen=True)
class Row:
    number: int  # from 1, as a spreadsheet shows it
    cells: dict[str, str]  # only the columns that the table has
    overflows: bool  # it has more cells than the header


def read_table(path: Path, headings: Headings, required: Sequence[str]) -> Iterator[Row]:
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            readings = _sheets(path)
        else:
            text = path.read_text(encoding="utf-8-sig")
            readings = [_split(text, separator) for separator in SEPARATORS]
        tables = [table for rows in readings if (table := _from_header(rows, headings, required))]
        if not tables:
            wanted = "; ".join(f"{name} (or {', '.join(headings[name][1:])})" for name in required)
            raise _invalid(path, f"has no header row that names these columns: {wanted}.")
        if len(tables) > 1 and path.suffix.lower() in (".xlsx", ".xlsm"):
            raise _invalid(path, "has such a table on several sheets. Put all rows on one sheet.")
        yield from _rows(path, *tables[0], headings)
    except (UnicodeDecodeError, csv.Error, BadZipFile, KeyError) as error:
        raise _invalid(path, f"cannot be read ({error}). Save it as CSV UTF-8 or as xlsx.") from error


def _sheets(path: Path) -> list[Iterator[Cells]]:
    workbook = openpyxl.load_workbook(path, data_only=True)
    return [map(_tidy, sheet.iter_rows(values_only=True)) for sheet in workbook.worksheets]


def _split(text: str, separator: str) -> Iterator[Cells]:
    yield from map(_tidy, csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))


def _tidy(values: Iterable[object]) -> Cells:
    return [unicodedata.normalize("NFC", "" if value is None else str(value)).strip() for value in values]


def _as_headings(cells: Cells) -> Cells:
    # A unit or a remark may follow in brackets.
    return [re.sub(r"[(\[].*|[\W_]", "", cell.casefold()) for cell in cells]


def _from_header(
    rows: Iterator[Cells], headings: Headings, required: Sequence[str]
) -> tuple[Cells, Iterator[tuple[int, Cells]]] | None:
    numbered = enumerate(rows, start=1)
    for _, cells in islice(numbered, MAX_TITLE_ROWS):
        if all(set(headings[column]) & set(_as_headings(cells)) for column in required):
            return cells, numbered
    return None


def _rows(path: Path, header: Cells, body: Iterator[tuple[int, Cells]], headings: Headings) -> Iterator[Row]:
    present, positions = _as_headings(header), {}
    for column, candidates in headings.items():
        if heading := next((heading for heading in candidates if heading in present), None):
            if present.count(heading) > 1:
                raise _invalid(path, f"has two columns headed {heading}. Rename one.")
            positions[column] = present.index(heading)
    for number, cells in body:
        chosen = {column: cells[index] if index < len(cells) else "" for column, index in positions.items()}
        if any(chosen.values()) and cells != header:
            yield Row(number, chosen, overflows=any(cells[len(header) :]))


def _invalid(path: Path, reason: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, f"{path.name} {reason}")
