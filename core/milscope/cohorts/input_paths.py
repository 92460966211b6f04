"""Sorts the paths given to `predict` into slides, patches and feature files, and finds slides to attach."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from milscope.cohorts.feature_sources import (
    HDF5_SUFFIXES,
    FeatureSource,
    find_feature_files,
    is_feature_file,
    sources_in,
)
from milscope.cohorts.patch_folders import PatchFolder, slides_and_patches
from milscope.cohorts.slide_lookup import SlideFinder, SlideInput
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.feature_options import FeatureOptions
from milscope.slides.content import PICTURE_SUFFIXES


def expand(paths: Sequence[Path], declared: FeatureOptions, tile_um: float | None) -> list[SlideInput]:
    return [source for path in paths for file in _files(path, declared, tile_um) for source in _sources(file)]


def attached_slide(source: FeatureSource, places: Sequence[Path], is_only_source: bool) -> Path | None:
    """Find a feature file's slide in `places`, by name.

    With only one feature file, any named slide is used.
    """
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


def _files(path: Path, declared: FeatureOptions, tile_um: float | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    slides = slides_and_patches(path, declared, tile_um)
    patch_folders = [slide for slide in slides if PatchFolder.at(slide)]
    if any(slide.suffix.lower() not in PICTURE_SUFFIXES for slide in {*slides} - {path, *patch_folders}):
        return slides
    # The folder has only pictures. Beside HDF5 files they are STAMP's or TRIDENT's previews, so use the
    # features. Beside other arrays, folders of patches are the input.
    features = find_feature_files(path)
    has_hdf5 = any(file.suffix.lower() in HDF5_SUFFIXES for file in features)
    return features if has_hdf5 or (features and not patch_folders) else slides


def _sources(path: Path) -> Iterator[SlideInput]:
    if not is_feature_file(path):
        yield path
        return
    try:
        yield from sources_in(path)
    except MilscopeError:
        # The error is reported when this file is analysed, so that the other files go on.
        yield FeatureSource(path)
