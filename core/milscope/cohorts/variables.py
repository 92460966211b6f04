"""Reads the clinical columns that a report adjusts for, or divides its score by."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from milscope.cohorts.cells import is_blank, number, word
from milscope.cohorts.columns import Columns
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry
from milscope.cohorts.targets import (
    MOST_NUMERIC_CLASSES,
    UNIT,
    UnreadableTargetError,
    check_no_missing_codes,
    commonest_spellings,
    number_reader,
)

MOST_CATEGORIES = 100
MISSING = "missing"


def with_variables(entries: Sequence[Entry], columns: Columns, problems: Problems) -> list[Entry]:
    """Give each entry its covariates and subgroups."""
    headings = columns.headings
    outcomes = {headings.get(it) for it in ("label", "event")} | set(headings["label"].split(","))
    covariates: dict[str, Mapping[str, float | str]] = {}
    subgroups: dict[str, Mapping[str, str]] = {}
    for column, heading in headings.items():
        if column.startswith("covariates"):
            if heading in outcomes:
                problems.add(f"{heading} is the outcome itself. Leave it out of `covariates`.")
            covariates[heading] = _values(columns, column, problems)
        elif column.startswith("subgroups"):
            values = _values(columns, column, problems)
            subgroups[heading] = _groups({it.name: values[it.name] for it in entries if it.name in values})
    return [
        replace(
            entry,
            covariates=tuple((heading, own.get(entry.name)) for heading, own in covariates.items()),
            subgroups=tuple((heading, own.get(entry.name, MISSING)) for heading, own in subgroups.items()),
        )
        for entry in entries
    ]


def _values(columns: Columns, column: str, problems: Problems) -> Mapping[str, float | str]:
    """Return a column's numbers, or else its categories, by slide. A slide with a blank cell has none."""
    heading = columns.headings[column]
    has_signs = any(row.cells[column] == "+" for row in columns.rows)
    rows = [row for row in columns.rows if not is_blank(it := row.cells[column]) or (has_signs and it == "-")]
    cells = [word(row.cells[column]) for row in rows]
    if not cells:
        problems.add(f"No row has a value under {heading}.")
    is_numeric = all(number(cell) is not None for cell in cells) or (
        len({number(UNIT.sub("", cell)) for cell in cells} - {None}) > MOST_NUMERIC_CLASSES
    )
    if not is_numeric or heading == columns.headings.get("site"):
        spellings = commonest_spellings(cells)
        if len(spellings) > MOST_CATEGORIES:
            problems.add(
                f"{heading} has {len(spellings)} categories. Join them into {MOST_CATEGORIES} at most."
            )
        return {row.cells["slide"]: spellings[cell.casefold()] for row, cell in zip(rows, cells, strict=True)}
    read, numbers = number_reader(cells, column, heading), {}
    for row in rows:
        try:
            numbers[row.cells["slide"]] = read(row)
        except UnreadableTargetError as error:
            problems.add(str(error), row.number)
    check_no_missing_codes(columns, column, lambda row: numbers.get(row.cells["slide"]))
    return numbers


def _groups(values: Mapping[str, float | str]) -> dict[str, str]:
    """Name each slide's group. Many different numbers are divided at their median."""
    numbers = {slide: value for slide, value in values.items() if isinstance(value, float)}
    if len(set(numbers.values())) <= MOST_NUMERIC_CLASSES:
        return {slide: f"{it:g}" if isinstance(it, float) else str(it) for slide, it in values.items()}
    median = statistics.median_low(numbers.values())
    return {slide: f"{'≤' if it <= median else '>'} {median:g}" for slide, it in numbers.items()}
