"""Reads a cohort's tables against the catalog, and finds all that is wrong with them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from milscope.catalog.study_inputs import StudyInputs
from milscope.catalog.tables import CohortRecord
from milscope.cohorts import labels
from milscope.cohorts.cells import is_blank, number
from milscope.cohorts.columns import USUAL_HEADINGS, Columns, corrected, read_columns
from milscope.cohorts.joining import patient_name
from milscope.cohorts.problems import Problems
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.cohorts.table_files import invalid_table
from milscope.cohorts.tables import Row, Table, load_table
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Notice, Subject
from milscope.schemas.cohorts import CohortSlide, Column
from milscope.schemas.table_options import TableOptions
from milscope_service.resources.cohort_tables import table_paths
from milscope_service.resources.matching import Matches, match_names
from milscope_service.service import Service

MOST_ROWS = 20_000
_SHOWN_VALUES = 10
_OTHER_COLUMNS = ("patient", "split", "fold", "site", "group", "mpp")
ReadLabels = Callable[[CohortFiles, Problems], labels.LabelledCohort]


@dataclass(frozen=True)
class Reading:
    inputs: StudyInputs
    columns: Columns  # without the corrections
    rows: list[Row]  # with them
    matches: Matches
    cohort: labels.LabelledCohort | None  # None where the labels cannot be read, or were not asked for
    problems: Problems

    def slides(self) -> Iterator[CohortSlide]:
        deleted = set(self.matches.deleted)
        for own, row in zip(self.columns.rows, self.rows, strict=True):
            cells = row.cells
            name, file = cells["slide"], self.matches.files.get(cells["slide"])
            unmatched = "deleted" if name in deleted else "missing"
            yield CohortSlide.model_validate(
                {
                    "row": row.number,
                    "slide": name,
                    "slide_id": file and file.slide_id,
                    "status": unmatched if file is None else "slide" if file.slide_id else "features",
                    "patient": patient_name(row),
                    "label": cells.get("label"),
                    "event": cells.get("event"),
                    "table_label": own.cells.get("label") if cells != own.cells else None,
                    "cells": {column: cells[column] for column in _OTHER_COLUMNS if column in cells},
                    "table_cells": {
                        "name" if column == "slide" else column: cell
                        for column, cell in own.cells.items()
                        if cell != cells[column]
                    },
                }
            )


def read_against_catalog(
    service: Service,
    record: CohortRecord,
    options: dict[str, Any],
    read_labels: ReadLabels | None = labels.read_cohort,
) -> Reading:
    """Read a cohort's tables, match their slides and collect their problems. Raise only for a bad file."""
    table, *others = (str(it.relative_to(service.folder.root)) for it in table_paths(service.folder, record))
    inputs = StudyInputs(table=table, slide_table=others[0] if others else None)
    problems = Problems()
    try:
        columns = readable_columns(inputs.cohort_files(service.settings, options), problems)
    except MilscopeError as error:
        if read_labels is None:
            raise
        # An earlier release took this table, so its cohort and its studies must still open.
        columns, problems = Columns([], {}, [], []), Problems([error.notice])
    rows = corrected(columns.rows, columns.headings, record.corrections)
    names = dict.fromkeys(row.cells["slide"] for row in rows if row.cells["slide"])
    with service.catalog.statements() as session:
        matches = match_names(session, service.settings, record, names)
    for row in rows:
        if (file := matches.files.get(row.cells["slide"])) and (mpp := number(row.cells.get("mpp", ""))):
            matches.files[row.cells["slide"]] = file.model_copy(update={"mpp": mpp})
    found = {"files": matches.files, "deleted": matches.deleted, "corrections": record.corrections}
    inputs, cohort = inputs.model_copy(update=found), None
    if read_labels:
        try:
            cohort = read_labels(inputs.cohort_files(service.settings, options), problems)
        except MilscopeError as error:
            problems.append(error.notice)
    # A row with no label is left out, so it needs no slide.
    if cohort:
        rows_in_use = {entry.row for entry in cohort.entries}
    else:  # with no labels read, every row is in use unless a user has left it out
        pairs = zip(columns.rows, rows, strict=True)
        rows_in_use = {
            row.number for own, row in pairs if row.cells.get("label") or not own.cells.get("label")
        }
    rows_in_use |= {problem.subject.row or 0 for problem in problems if problem.subject}
    for row in rows:
        if row.number in rows_in_use and (refusal := matches.refusals.get(name := row.cells["slide"])):
            subject = Subject(row=row.number, slide=name)
            problems.append(Notice(code=refusal.code, message=refusal.message, subject=subject))
    by_row = sorted(dict.fromkeys(problems), key=lambda it: (it.subject and it.subject.row) or 0)
    return Reading(inputs, columns, rows, matches, cohort, Problems(by_row))


def describe_columns(table: Table) -> Iterator[Column]:
    for place, heading in enumerate(table.header):
        cells = (row.cells["cell"] for row in table.rows({"cell": place}))
        counts = Counter(cell for cell in cells if not is_blank(cell))
        if heading:
            yield Column(
                heading=heading,
                filled=counts.total(),
                distinct=len(counts),
                values=dict(counts.most_common(_SHOWN_VALUES)),
                is_numeric=bool(counts) and all(number(cell) is not None for cell in counts),
            )


def readable_columns(files: CohortFiles, problems: Problems) -> Columns:
    """Read as many columns as possible. A table whose target is not chosen yet still has slides to show."""
    given = files.options
    fewest = TableOptions(slide_column=given.slide_column, patient_column=given.patient_column)
    try:
        columns = read_columns(files, USUAL_HEADINGS["label"], Problems(), needs_target=False)
    except MilscopeError:
        try:
            columns = read_columns(replace(files, options=fewest), (), Problems(), needs_target=False)
        except MilscopeError as error:
            problems.append(error.notice)
            paths = filter(None, [files.table, files.slide_table])
            columns = Columns([], {}, [load_table(path, USUAL_HEADINGS, ["slide"]) for path in paths], [])
    for table in columns.tables:
        count = sum(any(cells) for _, cells in table.body)
        if not count:
            raise invalid_table(table.path, "has no rows under its headings.")
        if count > MOST_ROWS:
            raise MilscopeError(ErrorCode.TOO_LARGE, f"A cohort's table may have at most {MOST_ROWS:,} rows.")
    return columns
