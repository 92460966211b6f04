"""Finds the columns of a cohort's table, and joins a clinical table to its table of slides."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from milscope.cohorts.cells import id_key, is_blank
from milscope.cohorts.cohort_files import CohortFiles, Corrections
from milscope.cohorts.problems import Problems, some_of
from milscope.cohorts.slide_lookup import name_key
from milscope.cohorts.split_column import find_split
from milscope.cohorts.tables import SLIDE_HEADINGS, Row, Table, load_table
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.table_options import TableOptions

USUAL_HEADINGS: dict[str, Sequence[str]] = {
    "slide": SLIDE_HEADINGS,
    "label": ("label", "labels", "class", "diagnosis"),
    "event": ("event",),
    "patient": (
        *("patient", "patient_id", "patient_no", "patient_number", "subject", "subject_id", "mrn"),
        *("bcr_patient_barcode", "case_submitter_id", "case_id", "case_no", "case"),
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
TCGA_BARCODE = re.compile(r"tcga-(?P<site>\w{2})-\w{4}(?![a-z\d])", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """A cohort's rows, one for each slide. The cells' names are the keys of OPTIONS, and "mpp"."""

    rows: list[Row]
    headings: dict[str, str]  # as the tables spell them
    tables: list[Table]
    notes: list[str]

    def missing(self, column: str, wanted: str | None = None) -> MilscopeError:
        what = f"No column is headed {wanted}" if wanted else f"No column is recognised as the {column}"
        listed = " ".join(map(str, self.tables))
        return MilscopeError(ErrorCode.INVALID_INPUT, f"{what}. {listed} Pick one with `{OPTIONS[column]}`.")


def read_columns(
    files: CohortFiles, usual_targets: Sequence[str], problems: Problems, needs_target: bool = True
) -> Columns:
    """Read and join a cohort's tables. If no target is named, look for one under `usual_targets`."""
    chosen = _chosen_headings(files.options)
    headings = USUAL_HEADINGS | {"label": usual_targets} | {name: [it] for name, it in chosen.items()}
    for column in ("site", "split"):
        if chosen.get(column, "").casefold() == "none":
            del chosen[column], headings[column]
    if files.slide_table:
        tables = [
            load_table(files.table, headings, ["label"]),
            load_table(files.slide_table, headings, ["slide"]),
        ]
        headings["patient"] = _in_both(tables, headings["patient"])
    else:
        tables = [load_table(files.table, headings, ["slide", "label"])]

    columns = Columns([], {}, tables, [])
    rows = []
    for table in tables:
        positions = table.positions(headings)
        if "split" in headings and "split" not in chosen:
            usual = positions.pop("split", None)
            if (place := find_split(table, usual, set(positions.values()), columns.notes)) is not None:
                positions["split"] = place
        if "site" not in chosen and positions.get("site") == positions.get("label"):
            positions.pop("site", None)
        columns.headings.update({column: table.header[at] for column, at in positions.items()})
        rows.append(list(table.rows(positions)))
        if overflowing := [row.number for row in rows[-1] if row.overflows]:
            advice = "Put quotes round a cell that holds the separator."
            problems.add(
                f"The row has more cells than the header of {table.path.name}. {advice}", *overflowing
            )
    for column in ("slide", *chosen, "label") if needs_target else ("slide", *chosen):
        if column not in columns.headings:
            raise columns.missing(column, chosen.get(column))
    joined = _joined(rows[0], rows[1], columns, problems) if files.slide_table else rows[0]
    return replace(columns, rows=[corrected(row, columns.headings, files.corrections) for row in joined])


def corrected(row: Row, headings: dict[str, str], corrections: Corrections) -> Row:
    slide = row.cells["slide"]
    cells = {
        name: corrections[it][slide] for name, it in headings.items() if slide in corrections.get(it, ())
    }
    return replace(row, cells=row.cells | cells) if cells else row


def patient_name(row: Row) -> str | None:
    if not is_blank(cell := row.cells.get("patient", "")):
        return cell
    barcode = TCGA_BARCODE.search(row.cells.get("slide", ""))
    return barcode[0] if barcode else None


def event_parts(options: TableOptions) -> tuple[str, str]:
    """Split the option `event`, as in "status=2", into its heading and its values.

    An equals sign in brackets belongs to the heading, as in "status (1=dead)".
    """
    heading, *values = re.split(r"=(?=[^)\]]*$)", options.event or "", maxsplit=1)
    return heading, "".join(values)


def _chosen_headings(options: TableOptions) -> dict[str, str]:
    given = {column: getattr(options, option) for column, option in OPTIONS.items()}
    given["event"] = event_parts(options)[0]
    return {column: heading for column, heading in given.items() if heading and isinstance(heading, str)}


def _in_both(tables: Sequence[Table], candidates: Sequence[str]) -> Sequence[str]:
    """Prefer the id headings that both tables have. One table may have two kinds of id, as the GDC's do."""
    shared = [name for name in candidates if all(table.positions({"id": [name]}) for table in tables)]
    return shared or candidates


def _joined(clinical: list[Row], slides: list[Row], columns: Columns, problems: Problems) -> Iterator[Row]:
    """Yield each row of the slide table with its patient's cells added. Skip slides with no clinical row."""
    if not clinical or not slides:
        return
    is_by_slide = "slide" in clinical[0].cells and "slide" in slides[0].cells

    def key(row: Row) -> str:
        return name_key(row.cells["slide"]) if is_by_slide else id_key(patient_name(row) or "")

    if "slide" not in slides[0].cells:
        raise replace(columns, tables=columns.tables[1:]).missing("slide")
    if not (any(map(key, clinical)) and any(map(key, slides))):
        raise columns.missing("patient")
    by_key = defaultdict(list)
    for row in filter(key, clinical):
        by_key[key(row)].append(row)
    names = [table.path.name for table in columns.tables]
    strangers = [row.cells["slide"] for row in slides if key(row) not in by_key]
    if len(strangers) == len(slides):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"{names[0]} has ids such as {next(iter(by_key))}, and {names[1]} such as {key(slides[0])}: none "
            "is in both. Spell them alike, or pick the column that they share with `patient_column`.",
        )
    if strangers:
        columns.notes.append(
            f"Left out {len(strangers)} slide(s) with no row in {names[0]}: {some_of(strangers, 2)}."
        )
    if unused := by_key.keys() - set(map(key, slides)):
        columns.notes.append(f"{len(unused)} patient(s) of {names[0]} have no slide in {names[1]}.")
    for slide in slides:
        for patient in by_key.get(key(slide), ()):
            own = {name: cell for name, cell in slide.cells.items() if cell or name not in patient.cells}
            for name in (own.keys() & patient.cells.keys()) - {"slide"}:
                if not is_blank(patient.cells[name]) and id_key(own[name]) != id_key(patient.cells[name]):
                    problems.add(
                        f"The two tables differ under {columns.headings[name]}. Keep that column in one.",
                        slide.number,
                    )
            yield replace(slide, cells=patient.cells | own)
