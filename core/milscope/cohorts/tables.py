"""Reads named columns from a CSV, TSV or xlsx file as people save it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from zipfile import BadZipFile

import openpyxl

from milscope.errors import ErrorCode, MilscopeError

SEPARATORS = (",", ";", "\t", "|", " ")
MAX_TITLE_ROWS = 50

Cells = list[str]
# Each column, and the headings that mean it, best first. Case and punctuation do not count.
Headings = Mapping[str, Sequence[str]]

SLIDE_HEADINGS = (
    *("slide", "slide_path", "path", "file_path", "filename", "file"),
    *("slide_id", "slide_name", "wsi"),
)


@dataclass(frozen=True)
class Row:
    number: int  # from 1, as a spreadsheet shows it
    cells: dict[str, str]  # only the columns that the table has
    overflows: bool  # it has more cells than the header


@dataclass(frozen=True)
class Table:
    path: Path
    header: Cells
    body: Iterable[tuple[int, Cells]]  # each row with its number

    def positions(self, headings: Headings) -> dict[str, int]:
        """Return the index of each of these columns that the table has."""
        found = _places(self.header, headings)
        for places in found.values():
            if len(places) > 1:
                first, second = (self.header[place] for place in places[:2])
                raise invalid_table(self.path, f"has two columns headed {first} and {second}. Rename one.")
        return {column: places[0] for column, places in found.items()}

    def rows(self, positions: Mapping[str, int]) -> Iterator[Row]:
        for number, cells in self.body:
            chosen = {column: cells[at] if at < len(cells) else "" for column, at in positions.items()}
            if any(chosen.values()) and cells != self.header:
                yield Row(number, chosen, overflows=any(cells[len(self.header) :]))

    def __str__(self) -> str:
        return f"The headings of {self.path.name} are: {', '.join(filter(None, self.header)) or 'none'}."


def read_table(path: Path, headings: Headings, required: Sequence[str]) -> Iterator[Row]:
    """Yield the rows one by one, since a table of tiles may have millions."""
    with _readable(path):
        table = _find_table(path, headings, required)
        positions = table.positions(headings)
        if missing := [column for column in required if column not in positions]:
            wanted = "; ".join(f"{name} (or {', '.join(headings[name][1:])})" for name in missing)
            raise invalid_table(path, f"has no header row that names these columns: {wanted}. {table}")
        yield from table.rows(positions)


def load_table(path: Path, headings: Headings, required: Sequence[str]) -> Table:
    """Read a whole table. `required` only helps to find the header: the caller reports missing columns."""
    with _readable(path):
        table = _find_table(path, headings, required)
        return Table(path, table.header, list(table.body))


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def invalid_table(path: Path, reason: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, f"{path.name} {reason}")


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (UnicodeDecodeError, csv.Error, BadZipFile, KeyError) as error:
        raise invalid_table(path, f"cannot be read ({error}). Save it as CSV UTF-8 or as xlsx.") from error
    except OSError as error:
        raise invalid_table(path, f"cannot be opened ({error.strerror}).") from error


def _find_table(path: Path, headings: Headings, required: Sequence[str]) -> Table:
    """Find the header: the row that names the most columns, trying every separator or sheet."""

    def merit(header: Cells) -> tuple[int, int]:
        named = _places(header, headings).keys()
        return len(named & set(required)), len(named)

    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    tables = []
    for rows in _sheets(path) if is_workbook else _splittings(path):
        numbered = enumerate(rows, start=1)
        top = list(islice(numbered, MAX_TITLE_ROWS))
        number, header = max(
            top, key=lambda row: (merit(row[1]), sum(map(bool, row[1])) > 1), default=(0, [])
        )
        tables.append(Table(path, header, chain(top[number:], numbered)))
    if is_workbook and sum(merit(table.header)[0] == len(required) for table in tables) > 1:
        raise invalid_table(path, "has such a table on several sheets. Put all rows on one sheet.")
    return max(tables, key=lambda table: (merit(table.header), len(table.header) > 1))


def _sheets(path: Path) -> list[Iterator[Cells]]:
    workbook = openpyxl.load_workbook(path, data_only=True)
    return [map(_tidy, sheet.iter_rows(values_only=True)) for sheet in workbook.worksheets]


def _splittings(path: Path) -> list[Iterator[Cells]]:
    text = path.read_text(encoding="utf-8-sig")
    readers = (csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True) for mark in SEPARATORS)
    return [map(_tidy, reader) for reader in readers]


def _tidy(values: Iterable[object]) -> Cells:
    return [unicodedata.normalize("NFC", "" if value is None else str(value)).strip() for value in values]


def _places(header: Cells, headings: Headings) -> dict[str, list[int]]:
    """Return the indices at which each column's best heading occurs. An exact spelling beats a loose one."""
    exact, plain, bare = (defaultdict[str, list[int]](list) for _ in range(3))
    for place, cell in enumerate(header):
        exact[cell.casefold()].append(place)
        plain[heading_key(cell)].append(place)
        bare[heading_key(re.sub(r"[(\[].*", "", cell))].append(place)  # a unit or a remark may follow
    found: dict[str, list[int]] = {}
    for column, candidates in headings.items():
        for candidate in candidates:
            key = heading_key(candidate)
            if places := exact[candidate.strip().casefold()] or (key and (plain[key] or bare[key])):
                found.setdefault(column, places)
    return found
