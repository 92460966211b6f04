"""Reads a table of tile labels. A row gives a tile's position or, in a folder of patches, its file."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
import shapely
from numpy.typing import NDArray

from milscope.cohorts.cells import ANSWERS, is_blank, word
from milscope.cohorts.patch_folders import PatchFolder
from milscope.cohorts.problems import Problems, some_of
from milscope.cohorts.samples import Entry
from milscope.cohorts.slide_lookup import name_key
from milscope.cohorts.tables import SLIDE_HEADINGS, Row, read_table
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import commonest_step
from milscope.progress import Reporter

HEADINGS = {
    "slide": (
        *(it for it in SLIDE_HEADINGS if "slide" in it),
        "wsi",
        "patient",
        "patient_id",
        "case",
        "case_id",
    ),
    "file": ("patch", "tile", "image", *(it for it in SLIDE_HEADINGS if "slide" not in it and it != "wsi")),
    "x": ("x", "left"),
    "y": ("y", "top"),
    "is_tumour": ("istumour", "istumor", "islesion", "tumour", "tumor", "label"),
    "size": ("size", "width"),
}
FEWEST_SYSTEMATIC = 3  # slides at odds with their tiles, below which it may be a slip


@dataclass
class TileLabels:
    """One slide's rows. They have corners, or else the numbers of its patches."""

    corners_px: list[tuple[int, int]] = field(default_factory=list)
    patch_numbers: list[int] = field(default_factory=list)
    is_lesion: list[bool] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # the labels as they are written, which may be classes
    size_px: int | None = None

    def squares(self, usual_size_px: int, largest_guess_px: float = np.inf) -> NDArray[np.object_]:
        """Return each tile as a square.

        If the table gives no size, use the tiles' spacing where it is clear.
        """
        corners = np.array(self.corners_px, dtype=np.int64).reshape(-1, 2)
        step = commonest_step(corners)
        guess_px = min(step.length, largest_guess_px) if step and step.is_certain else usual_size_px
        return np.asarray(shapely.box(*corners.T, *(corners + (self.size_px or guess_px)).T))


class _Patches:
    """Finds the patch that a row means."""

    def __init__(self, patches: PatchFolder) -> None:
        corners = patches.named_corners()
        self.by_name = {name_key(file.name): number for number, file in enumerate(patches.files)}
        self._by_corner = (
            {} if corners is None else {(x, y): at for at, (x, y) in enumerate(corners.tolist())}
        )

    def number(self, cells: Mapping[str, str]) -> int | None:
        number = self.by_name.get(name_key(cells.get("file", "")))
        return self._by_corner.get(_corner(cells)) if number is None and "x" in cells else number


def read_tile_labels(
    path: Path, by_name: dict[str, Entry], lesions: Collection[str], negative: str | None, reporter: Reporter
) -> dict[Entry, TileLabels]:
    """Read a table of tile labels for each slide. Give the classes in lower case."""
    answers = ANSWERS | dict.fromkeys(lesions, True) | ({negative: False} if negative else {})
    folders = {entry: _Patches(it) for entry in by_name.values() if (it := patch_folder(entry))}
    owners: dict[str, list[Entry]] = defaultdict(list)
    for entry, patches in folders.items():
        for name in patches.by_name:
            owners[name].append(entry)
    named: dict[tuple[str, str], Entry | None] = {}

    def slide_of(row: Row) -> Entry | None:
        slide, file = row.cells.get("slide", ""), row.cells.get("file", "")
        if not folders:
            if (slide, file) not in named:  # a table of tiles may have millions of rows
                named[slide, file] = by_name.get(name_key(slide)) or by_name.get(name_key(file))
            return named[slide, file]
        if slide := slide or PurePosixPath(file.replace("\\", "/")).parent.name:
            return by_name.get(name_key(slide))
        if len(found := owners.get(name_key(file), [])) > 1:
            raise _invalid(f"Several slides have a patch {file}. Add a column headed slide to {path.name}.")
        return found[0] if found else by_name.get(name_key(file))

    slides: dict[Entry, TileLabels] = defaultdict(TileLabels)
    strays = []
    for row in read_table(path, HEADINGS, required=("is_tumour",) if folders else ("x", "y", "is_tumour")):
        cells = row.cells
        if (slide := slide_of(row)) is None or is_blank(cells["is_tumour"]):
            continue
        try:
            is_lesion = answers[word(cells["is_tumour"]).casefold()]
            if slide not in folders:
                slides[slide].corners_px.append(_corner(cells))
                slides[slide].size_px = _pixels(cells["size"]) if cells.get("size") else None
            elif (number := folders[slide].number(cells)) is not None:
                slides[slide].patch_numbers.append(number)
            else:
                strays.append(row.number)
                continue
        except (KeyError, ValueError, OverflowError) as error:
            raise _invalid(
                f"Row {row.number} of {path.name} ({', '.join(cells.values())}) needs whole pixels for "
                "x and y, and 1 or 0 for is_tumour."
            ) from error
        slides[slide].is_lesion.append(is_lesion)
        slides[slide].texts.append(cells["is_tumour"])
    if strays:
        unmatched = f"{len(strays):,} row(s) of {path.name} match no patch, such as row {strays[0]}."
        if not slides:
            raise _invalid(f"{unmatched} Give each patch's file name, or the x and y that its name has.")
        reporter.note(unmatched)
    return dict(slides)


def patch_folder(entry: Entry) -> PatchFolder | None:
    return PatchFolder.at(entry.source) if isinstance(entry.source, Path) else None


def check_agreement(
    has_lesion: Mapping[Entry, bool], negative: str, source: str, problems: Problems, reporter: Reporter
) -> None:
    """Note the slides whose tiles contradict their label. Where most of one class do, the file is wrong."""
    for is_negative in (True, False):
        side: Sequence[Entry] = [entry for entry in has_lesion if (entry.label == negative) == is_negative]
        odd = [entry for entry in side if has_lesion[entry] == is_negative]
        marks = f"{source} marks {'a' if is_negative else 'no'} lesion on it"
        if 2 * len(odd) > len(side) and len(odd) >= min(FEWEST_SYSTEMATIC, len(has_lesion)):
            for entry in odd:
                problems.add(f"It is labelled {entry.label}, but {marks}. Correct one of the two.", entry)
        elif odd:
            label = negative if is_negative else "positive"
            reporter.note(f"Each of these is labelled {label}, but {marks}: {some_of(odd)}.")


def _corner(cells: Mapping[str, str]) -> tuple[int, int]:
    return _pixels(cells["x"]), _pixels(cells["y"])


def _pixels(cell: str) -> int:
    # R writes 100000 as 1e+05. Other fractions are refused: 1.024 may be a thousand and twenty-four.
    return round(float(cell)) if "e+" in cell.lower() else int(cell.removesuffix(".0"))


def _invalid(message: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, message)
