"""Finds the columns of a cohort's tables, and gives each slide one row of them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from milscope.cohorts.cells import is_blank
from milscope.cohorts.joining import Join, join, patient_name, shared_ids
from milscope.cohorts.problems import Problems
from milscope.cohorts.slide_lookup import COUNT_MARK, CohortFiles, Corrections
from milscope.cohorts.split_column import find_split, with_one_split_column
from milscope.cohorts.tables import SLIDE_HEADINGS, Headings, Row, Table, heading_key, load_table
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.table_options import TableOptions

USUAL_HEADINGS: dict[str, Sequence[str]] = {
    "slide": SLIDE_HEADINGS,
    "label": ("label", "labels", "class", "diagnosis"),
    "event": ("event",),
    "patient": (
        *("patient", "patient_id", "patient_no", "patient_number", "subject", "subject_id", "mrn"),
        *("bcr_patient_barcode", "case_submitter_id", "cases.submitter_id", "submitter_id"),
        *("case_id", "cases.case_id", "case_no", "case"),
    ),
    "split": ("split", "set", "subset", "partition"),
    "site": ("site", "site_id", "tissue_source_site", "centre", "center", "hospital", "institution"),
    "mpp": ("mpp", "pixel_size"),
}
# The option that names each column.
OPTIONS = {
    "slide": "slide_column",
    "label": "target",
    "event": "event",
    "patient": "patient_column",
    "split": "split_column",
    "site": "site_column",
    "fold": "folds",
    "group": "group_by",
}
# The GDC and TCGA keep the time of the dead in one column, and that of the living in another.
TIME_OF_DEATH = re.compile(r"(daystodeath|deathdaysto)$")
TIME_LAST_SEEN = re.compile(r"(daystolastfollowup|lastcontactdaysto)$")


@dataclass(frozen=True)
class Columns:
    """A cohort's rows, one for each slide. The cells' names are the keys of OPTIONS, and a few more.

    Those are "mpp", "covariates 0", "subgroups 0" and so on. Where the time is in two columns,
    "last_seen" is filled if the "label" was taken from the second.
    """

    rows: list[Row]
    headings: dict[str, str]  # as the tables spell them
    tables: list[Table]
    notes: list[str]
    slideless: list[Row] = field(default_factory=list)  # clinical rows that no slide belongs to

    def missing(self, column: str, wanted: str | None = None) -> MilscopeError:
        what = f"No column is headed {wanted}" if wanted else f"No column is recognised as the {column}"
        listed = " ".join(map(str, self.tables))
        option = OPTIONS.get(column) or column.partition(" ")[0]
        return MilscopeError(ErrorCode.INVALID_INPUT, f"{what}. {listed} Pick one with `{option}`.")


def read_columns(
    files: CohortFiles, usual_targets: Sequence[str], problems: Problems, needs_target: bool = True
) -> Columns:
    """Read and join a cohort's tables. If no target is named, look for one under `usual_targets`."""
    chosen = _chosen_headings(files.options)
    headings = USUAL_HEADINGS | {"label": usual_targets} | {name: [it] for name, it in chosen.items()}
    for column in ("site", "split"):
        if chosen.get(column, "").casefold() == "none":
            del chosen[column], headings[column]
    sought = headings | _named_times(headings["label"], files.options)
    if files.slide_table:
        tables = [
            load_table(files.table, sought, ["label"]),
            load_table(files.slide_table, sought, ["slide"]),
        ]
    else:
        tables = [load_table(files.table, sought, ["slide", "label"])]
    if "split" in headings and "split" not in chosen:
        slide = {"slide": headings["slide"]}
        tables = [
            with_one_split_column(it, it is not tables[-1] or bool(it.positions(slide))) for it in tables
        ]
    columns = Columns([], {}, tables, [note for table in tables for note in table.notes])
    headings |= _two_times(columns, headings, files.options)
    places = [_positions(table, headings, chosen, columns.notes) for table in tables]
    if "slide" not in places[-1]:
        raise replace(columns, tables=tables[-1:]).missing("slide", chosen.get("slide"))
    if files.slide_table and "slide" not in places[0]:
        _choose_ids(columns, places, headings["patient"])

    rows = []
    for table, positions in zip(tables, places, strict=True):
        columns.headings.update({column: table.header[at] for column, at in positions.items()})
        rows.append(list(table.rows(positions)))
        if overflowing := [row.number for row in rows[-1] if row.overflows]:
            advice = "Put quotes round a cell that holds the separator."
            problems.add(
                f"The row has more cells than the header of {table.path.name}. {advice}", *overflowing
            )
    for column in (*chosen, "label") if needs_target else chosen:
        if column not in columns.headings:
            raise columns.missing(column, chosen.get(column))
    joined = join(tables, rows[0], rows[1], columns.headings, problems) if rows[1:] else Join(rows[0], [], [])
    if joined is None:
        raise columns.missing("patient")
    if any(patient_name(row) not in (None, row.cells.get("patient")) for row in joined.rows):
        columns.notes.append("The patients' ids are read from the names of their slides or samples.")
    if "last_seen" in columns.headings:
        columns.headings["label"] += f",{columns.headings['last_seen']}"
    return replace(
        columns,
        rows=corrected(list(map(_with_one_time, joined.rows)), columns.headings, files.corrections),
        notes=columns.notes + joined.notes,
        slideless=list(map(_with_one_time, joined.slideless)),
    )


def corrected(rows: Sequence[Row], headings: dict[str, str], corrections: Corrections) -> list[Row]:
    by_column = {column: corrections[it] for column, it in headings.items() if it in corrections}
    mended = []
    for row, key in zip(rows, correction_keys(rows), strict=True):
        keys = (row.cells["slide"], key)  # a correction of the row overrides one of all its namesakes
        cells = {column: new[it] for column, new in by_column.items() for it in keys if it in new}
        mended.append(replace(row, cells=row.cells | cells) if cells else row)
    return mended


def correction_keys(rows: Sequence[Row]) -> list[str]:
    """Each row's slide and, where several rows name it, a count. Unlike its number, this fits a new table."""
    totals, seen, keys = Counter(row.cells["slide"] for row in rows), Counter[str](), []
    for slide in (row.cells["slide"] for row in rows):
        seen[slide] += 1
        keys.append(f"{slide}{COUNT_MARK}{seen[slide]}" if totals[slide] > 1 else slide)
    return keys


def event_parts(options: TableOptions) -> tuple[str, str]:
    """Split the option `event`, as in "status=2", into its heading and its values.

    An equals sign in brackets belongs to the heading, as in "status (1=dead)".
    """
    heading, *values = re.split(r"=(?=[^)\]]*$)", options.event or "", maxsplit=1)
    return heading, "".join(values)


def _chosen_headings(options: TableOptions) -> dict[str, str]:
    given = {column: getattr(options, option) for column, option in OPTIONS.items()}
    given["event"] = event_parts(options)[0]
    for option in ("covariates", "subgroups"):
        given |= {f"{option} {at}": heading for at, heading in enumerate(getattr(options, option) or ())}
    return {column: heading for column, heading in given.items() if heading and isinstance(heading, str)}


def _positions(table: Table, headings: Headings, chosen: dict[str, str], notes: list[str]) -> dict[str, int]:
    positions = table.positions(headings)
    if "split" in headings and "split" not in chosen:
        usual = positions.pop("split", None)
        if (place := find_split(table, usual, set(positions.values()), notes)) is not None:
            positions["split"] = place
    if "site" not in chosen and positions.get("site") == positions.get("label"):
        positions.pop("site", None)
    return positions


def _choose_ids(columns: Columns, places: list[dict[str, int]], candidates: Sequence[str]) -> None:
    """Make each table's patient column the one whose ids the other table has too."""
    clinical, slides = columns.tables
    pair = shared_ids(clinical, slides, places[1]["slide"], candidates)
    if pair is None or pair == tuple(positions.get("patient") for positions in places):
        return
    places[0]["patient"], right = pair
    places[1].pop("patient", None)
    if right is not None:
        places[1]["patient"] = right
    theirs = slides.header[places[1].get("patient", places[1]["slide"])]
    columns.notes.append(
        f"The tables are joined by {clinical.header[pair[0]]} and {theirs}, whose ids match."
    )


def _named_times(targets: Sequence[str], options: TableOptions) -> dict[str, Sequence[str]]:
    """Read a survival's target "a,b" as the time of the event, and the time at which the others were seen."""
    first, _, second = next(iter(targets), "").partition(",")
    return {"label": [*targets, first], "last_seen": [second]} if options.event and second else {}


def _two_times(columns: Columns, headings: Headings, options: TableOptions) -> dict[str, Sequence[str]]:
    """Return the headings "label" and "last_seen", if the time of survival is in two columns."""

    def spelled(candidates: Sequence[str]) -> str:
        found = (it.header[at] for it in columns.tables for at in it.positions({"": candidates}).values())
        return next(found, "")

    if (named := _named_times(headings["label"], options)) and not spelled(headings["label"][:1]):
        first, second = spelled(named["label"][-1:]), spelled(named["last_seen"])
        return {"label": [first], "last_seen": [second]} if first and second else {}
    every = [heading for table in columns.tables for heading in table.header]
    death, seen = (
        next((heading for heading in every if time.search(heading_key(heading))), None)
        for time in (TIME_OF_DEATH, TIME_LAST_SEEN)
    )
    is_of_death = "vitalstatus" in heading_key(options.event or "")
    if not (death and seen and is_of_death and spelled(headings["label"]) in (death, seen)):
        return {}
    columns.notes.append(f"The time is read from {death} for the dead, and from {seen} for the living.")
    return {"label": [death], "last_seen": [seen]}


def _with_one_time(row: Row) -> Row:
    if "last_seen" not in row.cells:
        return row
    is_missing = is_blank(row.cells.get("label", ""))
    return replace(
        row, cells=row.cells | ({"label": row.cells["last_seen"]} if is_missing else {"last_seen": ""})
    )
