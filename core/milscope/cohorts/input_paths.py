"""Sorts the paths given to `predict` into slides and feature files, and finds the slides to attach."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from milscope.cohorts.feature_sources import (
    FeatureSource,
    find_feature_files,
    is_feature_file,
    sources_in,
)
from milscope.cohorts.slide_lookup import SlideFinder, SlideInput
from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.content import PICTURE_SUFFIXES, find_slides


def expand(paths: Sequence[Path]) -> list[SlideInput]:
    return [source for path in paths for file in _files(path) for source in _sources(file)]


def attached_slide(source: FeatureSource, places: Sequence[Path], is_only_source: bool) -> Path | None:
    """A slide named outright goes with a lone feature file; otherwise the names must match."""
    if not places:
        return None
    if is_only_source and places[0].is_file():
        return places[0]
    slide = SlideFinder([place if place.is_dir() else place.parent for place in places]).find(source.name)
    if isinstance(slide, FeatureSource) or not slide.exists():
        raise MilscopeError(
            ErrorCode.NOT_FOUND, f"No slide in `slides` is named {source.name}. Name it as its feature file."
        )
    return slide


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    slides = find_slides(path)
    # STAMP and TRIDENT leave previews beside their feature files.
    has_only_pictures = all(slide.suffix.lower() in PICTURE_SUFFIXES for slide in slides)
    return (find_feature_files(path) if has_only_pictures else []) or slides or [path]


def _sources(path: Path) -> Iterator[SlideInput]:
    if not is_feature_file(path):
        yield path
        return
    try:
        yield from sources_in(path)
    except MilscopeError:
        yield FeatureSource(path)  # it fails again in its turn, and the others go on
