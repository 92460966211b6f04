"""The annotations of a cohort's training slides: from files, a table of tile labels, or the service."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from milscope.annotations.reading import read_annotations
from milscope.annotations.tile_labels import ClassedRegions, ClassNames
from milscope.cohorts.problems import Problems, some_of
from milscope.cohorts.samples import Entry
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect, Tiles
from milscope.progress import Reporter
from milscope.reports.wording import UNUSED_ANNOTATIONS
from milscope.results.tile_map import NO_LABEL
from milscope.schemas.model_card import ModelCard
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.studies.tile_table import TileLabels, check_agreement, read_tile_labels
from milscope_pipelines.studies.truth import entries_by_name, holds_outlines, outline_files

# A path that the user gave, or the service's stored GeoJSON for each slide name.
AnnotationSource = Path | Mapping[str, str]


@dataclass(frozen=True)
class ClassedTiles:
    """One slide's rows of a table of tile labels."""

    rows: TileLabels
    classes: list[int]
    negative: int

    def label(self, tiles: Tiles, bounds: Rect) -> NDArray[np.int64]:
        # Limit the guessed size to one tile. A few labelled tiles may lie far apart, and must not cover the
        # tiles between them.
        squares = self.rows.squares(tiles.width_px, largest_guess_px=tiles.width_px)
        regions = ClassedRegions(list(squares), self.classes, self.negative, is_relative_to_bounds=False)
        return regions.label(tiles, bounds)


SlideAnnotations = ClassedRegions | ClassedTiles


def tile_classes(annotations: SlideAnnotations, bag: Bag) -> NDArray[np.int64]:
    """Return the position of each tile's class, or NO_LABEL."""
    if isinstance(annotations, ClassedTiles) and bag.patch_numbers is not None:
        by_number = dict(zip(annotations.rows.patch_numbers, annotations.classes, strict=True))
        return np.array([by_number.get(number, NO_LABEL) for number in bag.patch_numbers.tolist()])
    return annotations.label(bag.tiles, bag.slide.bounds)


def read_training_annotations(
    source: AnnotationSource,
    learning: Sequence[Entry],
    card: ModelCard,
    heads: Sequence[str],
    problems: Problems,
    reporter: Reporter,
) -> dict[Entry, SlideAnnotations]:
    """Return the annotations of the `learning` slides.

    If the model cannot use annotations, or none matches a slide, that is a problem only where the user gave a
    path. The service's stored annotations are optional.
    """
    if not card.classes or list(heads) == ["linear"]:
        reason = "The linear head" if card.classes else f"The task {card.task}"
        if isinstance(source, Path):
            problems.add(f"{reason} cannot learn from annotations. Leave out `annotations`.")
        else:
            reporter.note(f"{reason} cannot learn from annotations, so the slides' were not used.")
        return {}
    names = ClassNames(card.classes, card.negative_class)
    try:
        given = _given(source, learning, names, problems, reporter)
    except MilscopeError as error:
        problems.add(error.message)
        return {}
    if isinstance(source, Path) and not given:
        problems.add(f"{source.name} names none of the training slides, such as {some_of(learning, 2)}.")

    found = {}
    for entry, annotations in given.items():
        try:
            found[entry] = _classed(annotations, names, entry.label)
        except MilscopeError as error:
            problems.add(error.message, entry)
    drawn = [regions for regions in found.values() if isinstance(regions, ClassedRegions)]
    if passed_over := sorted({label for regions in drawn for label in regions.passed_over}):
        reporter.note(
            f"{UNUSED_ANNOTATIONS}, which have none of the model's classes: {some_of(passed_over, 20)}."
        )
    return found


def _given(
    source: AnnotationSource,
    learning: Sequence[Entry],
    names: ClassNames,
    problems: Problems,
    reporter: Reporter,
) -> Mapping[Entry, Path | str | TileLabels]:
    if not isinstance(source, Path):
        return {entry: source[entry.name] for entry in learning if entry.name in source}
    if not source.exists():
        raise MilscopeError(ErrorCode.NOT_FOUND, f"{source} does not exist. Correct `annotations`.")
    by_name = entries_by_name(learning, "annotations", problems)
    if holds_outlines(source):
        return outline_files(source, by_name)
    lesions = [name for name, role in names.roles.items() if role == "lesion"]
    tables = read_tile_labels(
        source, by_name, lesions, names.negative and names.negative.casefold(), reporter
    )
    if names.negative:  # a positive slide's rows may be just some of its normal tiles
        has_lesion = {it: any(rows.is_lesion) or it.label != names.negative for it, rows in tables.items()}
        check_agreement(has_lesion, names.negative, source.name, problems, reporter)
    return tables


def _classed(given: Path | str | TileLabels, names: ClassNames, slide_class: str) -> SlideAnnotations:
    if isinstance(given, TileLabels):

        def lesion(text: str) -> int:  # on a negative slide it is a slip, and teaches nothing
            return NO_LABEL if slide_class == names.negative else names.lesion_position(text, slide_class)

        classes = [
            lesion(text) if is_lesion else names.negative_position
            for text, is_lesion in zip(given.texts, given.is_lesion, strict=True)
        ]
        return ClassedTiles(given, classes, names.negative_position)
    content, name = (given.read_bytes(), given.name) if isinstance(given, Path) else (given, "What is stored")
    return ClassedRegions.from_annotations(read_annotations(content, name), names, slide_class)
