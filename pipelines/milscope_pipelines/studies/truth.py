"""Reads the true lesions of the scored slides, from a table of tile labels or a folder of outlines."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from milscope.annotations.lesions import Drawing, read_lesions
from milscope.annotations.reading import ANNOTATION_SUFFIXES
from milscope.cohorts.problems import Problems, some_of
from milscope.cohorts.samples import Entry
from milscope.cohorts.slide_lookup import name_key
from milscope.cohorts.tables import SLIDE_HEADINGS, read_table
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.files.tile_spacing import commonest_step

HEADINGS = {
    "slide": SLIDE_HEADINGS,
    "x": ("x", "left"),
    "y": ("y", "top"),
    "is_tumour": ("istumour", "istumor", "islesion", "tumour", "tumor", "label"),
    "size": ("size", "width"),
}
ANSWERS = {
    **dict.fromkeys(("1", "1.0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "false", "no"), False),
}


@dataclass
class TileLabels:
    corners_px: list[tuple[int, int]] = field(default_factory=list)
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

    def lesions(self, usual_size_px: int) -> BaseGeometry:
        return shapely.union_all(self.squares(usual_size_px)[np.array(self.is_lesion, dtype=bool)])


Truth = TileLabels | Drawing


def read_truth(
    path: Path,
    entries: Sequence[Entry],
    classes: Sequence[str],
    negative: str | None,
    problems: Problems,
    reporter: Reporter,
) -> dict[Entry, Truth]:
    """Read each slide's true lesions.

    A negative slide needs no entry, and any other without one is omitted.
    """
    if negative is None:
        problems.add(
            "`truth` scores lesions against normal tissue, so it needs a model with a negative class."
        )
        return {}
    by_name = entries_by_name(entries, "truth", problems)
    lesion_classes = {name.casefold() for name in classes if name != negative}
    truths: dict[Entry, Truth] = {}
    try:
        if holds_outlines(path):
            for entry, file in outline_files(path, by_name).items():
                truths[entry] = read_lesions(file, lesion_classes, negative.casefold())
        else:
            truths |= read_tile_labels(path, by_name, lesion_classes, negative.casefold())
    except MilscopeError as error:
        problems.add(error.message)
        return {}
    if not truths:
        problems.add(f"{path.name} names none of the slides to be scored, such as {some_of(entries, 2)}.")
    for entry, truth in truths.items():
        has_lesion = any(truth.is_lesion) if isinstance(truth, TileLabels) else not truth.lesions.is_empty
        if has_lesion == (entry.label == negative):
            marked = "a lesion" if has_lesion else "no lesion"
            problems.add(f"{entry} is labelled {entry.label}, but {path.name} marks {marked} on it.")
    drawings = [truth for truth in truths.values() if isinstance(truth, Drawing)]
    if others := sorted({group for drawing in drawings for group in drawing.other_groups}):
        reporter.note(f"Outlines of these classes do not count as lesions: {some_of(others, 20)}.")
    if unmarked := [entry for entry in entries if entry.label != negative and entry not in truths]:
        reporter.note(f"{path.name} lacks {some_of(unmarked)}: left out of the tile scores.")
    return {entry: TileLabels() for entry in entries if entry.label == negative} | truths


def lesions_on(bag: Bag, truth: Truth) -> BaseGeometry:
    """Return the slide's lesions, in level-0 pixels."""
    if isinstance(truth, TileLabels):
        return truth.lesions(bag.tiles.width_px)
    bounds = bag.slide.bounds
    return translate(truth.lesions, bounds.x, bounds.y) if truth.is_relative_to_bounds else truth.lesions


def entries_by_name(entries: Sequence[Entry], option: str, problems: Problems) -> dict[str, Entry]:
    by_name: dict[str, Entry] = {}
    for entry in entries:
        if (other := by_name.setdefault(name_key(entry.name), entry)) != entry:
            problems.add(f"`{option}` cannot tell {entry} from {other}. Rename one.")
    return by_name


def holds_outlines(path: Path) -> bool:
    """Whether the path is an annotation file or a folder of them, and not a table of tile labels."""
    return path.is_dir() or path.suffix.lower() in ANNOTATION_SUFFIXES


def outline_files(path: Path, by_name: dict[str, Entry]) -> dict[Entry, Path]:
    files: dict[Entry, Path] = {}
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.suffix.lower() in ANNOTATION_SUFFIXES and (entry := by_name.get(name_key(file.stem))):
            if entry in files:
                raise MilscopeError(
                    ErrorCode.INVALID_INPUT, f"{entry} has two files of outlines. Remove one."
                )
            files[entry] = file
    return files


def read_tile_labels(
    path: Path, by_name: dict[str, Entry], lesions: Collection[str], negative: str | None
) -> dict[Entry, TileLabels]:
    """Read a table of tile labels for each slide. Give the classes in lower case."""
    answers = ANSWERS | dict.fromkeys(lesions, True) | ({negative: False} if negative else {})
    slides: dict[str, TileLabels] = defaultdict(TileLabels)
    for row in read_table(path, HEADINGS, required=("slide", "x", "y", "is_tumour")):
        labels, cells = slides[row.cells["slide"]], row.cells
        try:
            labels.corners_px.append((_pixels(cells["x"]), _pixels(cells["y"])))
            labels.is_lesion.append(answers[cells["is_tumour"].casefold()])
            labels.texts.append(cells["is_tumour"])
            labels.size_px = _pixels(cells["size"]) if cells.get("size") else None
        except (KeyError, ValueError, OverflowError) as error:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"Row {row.number} of {path.name} ({', '.join(cells.values())}) needs whole pixels for "
                "x and y, and 1 or 0 for is_tumour.",
            ) from error
    truths: dict[Entry, TileLabels] = {}
    for name, labels in slides.items():
        if (entry := by_name.get(name_key(name))) and truths.setdefault(entry, labels) is not labels:
            raise MilscopeError(ErrorCode.INVALID_INPUT, f"{path.name} spells {name} in two ways. Use one.")
    return truths


def _pixels(cell: str) -> int:
    # R writes 100000 as 1e+05. Other fractions are refused: 1.024 may be a thousand and twenty-four.
    return round(float(cell)) if "e+" in cell.lower() else int(cell.removesuffix(".0"))
