"""Reads named columns from a CSV, TSV or xlsx file as people save it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from milscope.cohorts.table_files import Cells, Layout, NumberedRows, invalid_table, layouts_of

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
    body: NumberedRows
    notes: tuple[str, ...] = ()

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
    table = _find_table(path, headings, required)
    positions = table.positions(headings)
    if missing := [column for column in required if column not in positions]:
        wanted = "; ".join(f"{name} (or {', '.join(headings[name][1:])})" for name in missing)
        raise invalid_table(path, f"has no header row that names these columns: {wanted}. {table}")
    yield from table.rows(positions)


def load_table(path: Path, headings: Headings, required: Sequence[str]) -> Table:
    """Read a whole table. `required` only helps to find the header: the caller reports missing columns."""
    table = _find_table(path, headings, required)
    return replace(table, body=list(table.body))


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _find_table(path: Path, headings: Headings, required: Sequence[str]) -> Table:
    """Find the header: the row that names the most columns, trying every separator or sheet."""

    def merit(header: Cells) -> tuple[int, int, bool]:
        named = _places(header, headings).keys()
        return len(named & set(required)), len(named), sum(map(bool, header)) > 1

    def headed(layout: Layout) -> tuple[Layout, int, Cells]:
        return layout, *max(enumerate(layout.top, 1), key=lambda row: merit(row[1]), default=(0, []))

    found = sorted(map(headed, layouts_of(path)), key=lambda each: merit(each[2]), reverse=True)
    (layout, header_number, header), *others = found
    rivals = {it.sheet: top for it, _, top in others if it.sheet and merit(top)[0] == len(required)}
    if header in rivals.values():  # one table goes on over several sheets
        raise invalid_table(path, "has such a table on several sheets. Put all rows on one sheet.")
    notes = (
        (f"{path.name} is read from its sheet {layout.sheet}, not {' or '.join(rivals)}.",) if rivals else ()
    )
    return Table(path, header, (row for row in layout.rows(header) if row[0] > header_number), notes)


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
