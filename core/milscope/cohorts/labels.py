"""The label table: each slide's class, patient, split and pixel size."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.problems import some_of
from milscope.cohorts.slide_lookup import FeatureFinder, SlideFinder, SlideInput
from milscope.cohorts.tables import SLIDE_HEADINGS, Row, read_table
from milscope.errors import MilscopeError

Split = Literal["train", "validation", "test"]

HEADINGS = {
    "slide": SLIDE_HEADINGS,
    "label": ("label", "labels", "class", "diagnosis"),
    "patient": (
        "patient",
        "patientid",
        "patientno",
        "patientnumber",
        "subject",
        "subjectid",
        "mrn",
        "caseid",
        "caseno",
        "case",
    ),
    "split": ("split", "set", "subset", "partition"),
    "mpp": ("mpp", "pixelsize"),
}
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
BLANKS = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null"}
TCGA_PATIENT = re.compile(r"tcga-\w{2}-\w{4}(?=-)")


@dataclass(frozen=True)
class Entry:
    row: int
    name: str  # as the table gives it
    source: SlideInput
    label: str
    patient: str | None  # in lower case, without spaces
    split: Split | None
    mpp: float | None

    @property
    def group(self) -> str:
        """Slides of one group stay on one side of every split."""
        return self.patient or f"slide {self.name.casefold()}"

    def __str__(self) -> str:
        return f"{self.name} (row {self.row})"


def read_labels(files: CohortFiles, problems: list[str]) -> list[Entry]:
    """One entry for each slide. Whatever is wrong with a row is added to `problems`."""
    rows = [_without_blanks(row) for row in read_table(files.table, HEADINGS, required=("slide", "label"))]
    if not rows:
        problems.append("The table has no rows below its header.")
    in_use = {column for row in rows for column, cell in row.cells.items() if cell}
    finder = (
        FeatureFinder(files.feature_paths)
        if files.feature_paths
        else SlideFinder([*files.slide_folders, files.table.parent])
    )
    entries = []
    for row in rows:
        name = row.cells["slide"]
        faults = list(_faults(row, in_use))
        try:
            if name:
                entries.append(_entry(row, finder.find(name), files.declared.mpp))
        except MilscopeError as error:
            faults.append(error.message)
        problems += [f"{name or 'A slide'} (row {row.number}) {fault}" for fault in faults]
    entries = _one_spelling_per_label(entries)
    problems += _patients_across_splits(entries)
    return _one_per_slide(entries, problems)


def spelled_as(entries: Sequence[Entry], classes: Sequence[str], problems: list[str]) -> list[Entry]:
    """The entries, with their labels spelled as the classes are."""
    spellings = {name.casefold(): name for name in classes}
    unknown = defaultdict(list)
    for entry in entries:
        if entry.label and entry.label.casefold() not in spellings:
            unknown[entry.label].append(entry)
    problems += [
        f"The label {label!r} is none of the classes ({', '.join(classes)}): {some_of(holders)}."
        for label, holders in unknown.items()
    ]
    return [replace(entry, label=spellings.get(entry.label.casefold(), entry.label)) for entry in entries]


def _without_blanks(row: Row) -> Row:
    cells = {column: "" if cell.casefold() in BLANKS else cell for column, cell in row.cells.items()}
    return replace(row, cells=cells)


def _faults(row: Row, in_use: set[str]) -> Iterator[str]:
    if row.overflows:
        yield "has more cells than the header. Put quotes round a cell that holds the separator."
    for column in ("slide", "label", *sorted(in_use & {"patient", "split"})):
        if not row.cells[column]:
            yield f"has nothing under {column}. Fill it in, or remove the row."
    if (split := row.cells.get("split")) and split.casefold() not in SPLITS:
        yield f"has the split {split!r}. Use train, validation or test."
    if (mpp := row.cells.get("mpp")) and _pixel_size(mpp) is None:
        yield f"has the mpp {mpp!r}. Give micrometres per pixel, such as 0.25."


def _entry(row: Row, source: SlideInput, declared_mpp: float | None) -> Entry:
    name = row.cells["slide"]
    barcode = TCGA_PATIENT.search(name.casefold())
    return Entry(
        row=row.number,
        name=name,
        source=source,
        label=_word(row.cells["label"]),
        patient=_patient(row.cells.get("patient", "")) or (barcode[0] if barcode else None),
        split=SPLITS.get(row.cells.get("split", "").casefold()),
        mpp=_pixel_size(row.cells.get("mpp", "")) or declared_mpp,
    )


def _word(cell: str) -> str:
    """Runs of spaces become one, and the 1.0 of a column of numbers becomes 1."""
    return re.sub(r"^(\d+)[.,]00?$", r"\1", " ".join(unicodedata.normalize("NFKC", cell).split()))


def _patient(cell: str) -> str:
    """One spelling of an id that a spreadsheet may show as a number: 01004, 1 004 and 1,004 are 1004."""
    word = _word(cell).casefold().replace(" ", "")
    is_number = re.fullmatch(r"\d+|\d{1,3}([,.]\d{3})+", word)
    return (re.sub(r"\D", "", word).lstrip("0") or "0") if is_number else word


def _pixel_size(cell: str) -> float | None:
    try:
        mpp = float(_word(cell).replace(",", "."))
    except ValueError:
        return None
    return mpp if math.isfinite(mpp) and mpp > 0 else None


def _one_spelling_per_label(entries: list[Entry]) -> list[Entry]:
    rarest_first = reversed(Counter(entry.label for entry in entries).most_common())
    spellings = {label.casefold(): label for label, _ in rarest_first}
    return [replace(entry, label=spellings[entry.label.casefold()]) for entry in entries]


def _patients_across_splits(entries: list[Entry]) -> Iterator[str]:
    sides: dict[str, dict[Split, Entry]] = defaultdict(dict)
    for entry in entries:
        if entry.patient and entry.split:
            sides[entry.patient].setdefault(entry.split, entry)
    for patient, side in sides.items():
        if len(side) > 1:
            where = " and ".join(f"{entry} in {split}" for split, entry in side.items())
            yield f"Patient {patient} has {where}. Keep each patient on one side of the split."


def _one_per_slide(entries: list[Entry], problems: list[str]) -> list[Entry]:
    first: dict[SlideInput, Entry] = {}
    for entry in entries:
        earlier = first.setdefault(entry.source, entry)
        problems += [
            f"{earlier} has the {column} {getattr(earlier, column)!r}, but row {entry.row} gives it "
            f"{getattr(entry, column)!r}. Keep the right row."
            for column in ("label", "patient", "split", "mpp")
            if getattr(earlier, column) != getattr(entry, column)
        ]
    return list(first.values())
