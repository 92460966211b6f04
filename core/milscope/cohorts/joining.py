"""Says whose slide a row is, and joins a clinical table to its table of slides."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from milscope.cohorts.cells import id_key, is_blank
from milscope.cohorts.problems import MOST_NAMED, Problems, some_of
from milscope.cohorts.slide_lookup import lookup_key
from milscope.cohorts.tables import Row, Table, heading_key
from milscope.errors import ErrorCode, MilscopeError

TCGA_BARCODE = re.compile(r"tcga-(?P<site>\w{2})-\w{4}(?![a-z\d])", re.IGNORECASE)
_TCGA_NORMAL_TISSUE = re.compile(r"tcga-\w{2}-\w{4}-1\d(?!\d)", re.IGNORECASE)  # sample types 10 to 19
# The patients of TCGA, CPTAC and GTEx, with which the ids of their samples and slides begin.
_ARCHIVE_PATIENT = re.compile(
    rf"{TCGA_BARCODE.pattern}|(?<![a-z\d])(c3[ln]-\d{{5}}|gtex-[a-z\d]{{4,5}})(?![a-z\d])", re.IGNORECASE
)
# As in CAMELYON17's patient_004_node_2. Digits may not follow, since case_2019_17 is a whole id.
_SPELLED_PATIENT = re.compile(r"^.*?(?<![a-z])(patient|subject|case)[ _-]?\d+(?=[ _-]+[a-z])", re.IGNORECASE)
_MOST_SEARCHED_COLUMNS = 50  # for ids, which come before a table's thousands of genes


@dataclass(frozen=True)
class Join:
    rows: list[Row]  # one for each slide and each different clinical row of it
    slideless: list[Row]  # clinical rows that no slide belongs to
    notes: list[str]


def patient_name(row: Row) -> str | None:
    """The patient in the row's own column, or else the one that its slide's name shows."""
    cell, slide = row.cells.get("patient", ""), row.cells.get("slide", "")
    if not is_blank(cell) and cell != slide:
        return found[0] if (found := _ARCHIVE_PATIENT.match(cell)) else cell
    found = _ARCHIVE_PATIENT.search(slide) or _SPELLED_PATIENT.search(re.split(r"[/\\]", slide)[-1])
    return found[0] if found else None if is_blank(cell) else cell


def is_normal_tissue(slide: str) -> bool:
    return bool(_TCGA_NORMAL_TISSUE.search(slide))


def shared_ids(
    clinical: Table, slides: Table, slide_place: int, headings: Sequence[str]
) -> tuple[int, int | None] | None:
    """Find the column of each table that holds the same patients. None stands for the slides' own names.

    A table may have several kinds of id, as the GDC's do, and one heading may mean another kind in each.
    """
    ours, theirs = _headed_ids(clinical, headings), _headed_ids(slides, headings)
    in_names = _ids(slides, {"slide": slide_place})
    pairs: dict[tuple[int, int | None], int] = {}
    for (left, our_ids), (right, their_ids) in product(ours.items(), [*theirs.items(), (None, in_names)]):
        if shared := len(our_ids & their_ids):
            if right is not None and heading_key(clinical.header[left]) == heading_key(slides.header[right]):
                return left, right
            pairs[left, right] = shared
    if not pairs:
        for right, their_ids in [*theirs.items(), (None, in_names)]:
            pairs |= {(left, right): count for left, count in _holding_most(clinical, their_ids).items()}
        for left, our_ids in ours.items():
            pairs |= {(left, right): count for right, count in _holding_most(slides, our_ids).items()}
    return max(pairs, key=pairs.__getitem__, default=None)


def _headed_ids(table: Table, headings: Sequence[str]) -> dict[int, set[str]]:
    places = (place for name in headings for place in table.positions({"id": [name]}).values())
    return {place: _ids(table, {"patient": place}) for place in places}


def _ids(table: Table, positions: Mapping[str, int]) -> set[str]:
    return {id_key(name) for row in table.rows(positions) if (name := patient_name(row))}


def _holding_most(table: Table, ids: set[str]) -> dict[int, int]:
    """Count these ids in each column that has most of them. Mere numbers could match ages by chance."""
    lettered = {each for each in ids if not each.isdecimal()}
    places = range(min(len(table.header), _MOST_SEARCHED_COLUMNS) if lettered else 0)
    counts = {place: len(lettered & _ids(table, {"patient": place})) for place in places}
    return {place: count for place, count in counts.items() if 2 * count > len(ids)}


def join(
    tables: Sequence[Table],
    clinical: list[Row],
    slides: list[Row],
    headings: dict[str, str],
    problems: Problems,
) -> Join | None:
    """Add its patient's cells to each row of the slide table. Return None if a table names no patients."""
    if not clinical or not slides:
        return Join([], [], [])
    is_by_slide = "slide" in clinical[0].cells

    def key(row: Row) -> str:
        return lookup_key(row.cells["slide"]) if is_by_slide else id_key(patient_name(row) or "")

    if not (any(map(key, clinical)) and any(map(key, slides))):
        return None
    by_key: dict[str, dict[tuple[str, ...], Row]] = defaultdict(dict)
    for row in filter(key, clinical):
        by_key[key(row)].setdefault(tuple(row.cells.values()), row)
    names, notes = [table.path.name for table in tables], []
    strangers = [row.cells["slide"] for row in slides if key(row) not in by_key]
    if len(strangers) == len(slides):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"{names[0]} has ids such as {next(iter(by_key))}, and {names[1]} such as {key(slides[0])}: none "
            "is in both. Spell them alike, or pick the column that they share with `patient_column`.",
        )
    if strangers:
        notes.append(
            f"Left out {len(strangers)} slide(s) with no row in {names[0]}: {some_of(strangers, 2)}."
        )
    if unused := by_key.keys() - set(map(key, slides)):
        notes.append(f"{len(unused)} patient(s) of {names[0]} have no slide in {names[1]}.")
    slides = [row for row in slides if key(row) in by_key]
    normal = [row.cells["slide"] for row in slides if is_normal_tissue(row.cells["slide"])]
    if 0 < len(normal) < len(slides) and not is_by_slide and "label" not in slides[0].cells:
        slides = [row for row in slides if not is_normal_tissue(row.cells["slide"])]
        notes.append(
            f"Left out {len(normal)} slide(s) whose barcodes say normal tissue, since a patient's row "
            f"describes the tumour: {some_of(normal, MOST_NAMED)}. To use them, put the target in {names[1]}."
        )
    rows = [_merged(it, own, headings, problems) for it in slides for own in by_key[key(it)].values()]
    return Join(rows, [row for each in sorted(unused) for row in by_key[each].values()], notes)


def _merged(slide: Row, patient: Row, headings: dict[str, str], problems: Problems) -> Row:
    own = {name: cell for name, cell in slide.cells.items() if cell or name not in patient.cells}
    for name in (own.keys() & patient.cells.keys()) - {"slide"}:
        ours, theirs = (
            (patient_name(it) or "") if name == "patient" else it.cells[name] for it in (slide, patient)
        )
        if not is_blank(patient.cells[name]) and id_key(ours) != id_key(theirs):
            problems.add(
                f"The two tables differ under {headings[name]}. Keep that column in one.", slide.number
            )
    return replace(slide, cells=patient.cells | own)
