"""A cohort's input files, and the slide or feature file that a name in its table means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypeVar

from milscope.cohorts.feature_sources import (
    FEATURE_SUFFIXES,
    FeatureSource,
    find_feature_files,
    is_feature_file,
    sources_in,
)
from milscope.cohorts.patch_folders import PatchFolder
from milscope.errors import ErrorCode, MilscopeError
from milscope.results.file_names import file_name
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.table_options import TableOptions
from milscope.slides.content import PICTURE_SUFFIXES, find_slides, is_slide_name

SlideInput = Path | FeatureSource
Named = TypeVar("Named")
Corrections = dict[str, dict[str, str]]  # cells that replace a table's own, by heading and then by slide
COUNT_MARK = "\n"  # stands between a slide and a count, in a correction of one of several rows that name it


def name_key(name: str) -> str:
    """Return a name in lower case, without its folder and its extension. Other dots are kept."""
    path = Path(unicodedata.normalize("NFC", name).replace("\\", "/").casefold())
    return path.stem.removesuffix(".ome") if is_slide_name(path) or is_feature_file(path) else path.name


def lookup_key(name: str) -> str:
    """Like `name_key`, but the same for 0017, 17 and 17.0, since spreadsheets rewrite such names."""
    key = name_key(name)
    return found[1] if (found := re.fullmatch(r"0*(\d+)(\.0)?", key)) else key


def spelled_closest(name: str, alike: Sequence[Named], name_of: Callable[[Named], str]) -> list[Named]:
    """Among those with the name's `lookup_key`, prefer the ones that also have its zeros."""
    return [each for each in alike if name_key(name_of(each)) == name_key(name)] or list(alike)


class SlideFinder:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, name: str) -> SlideInput:
        """Find a slide by name. If none matches, return the typed path, so that the row is still checked."""
        typed = PurePosixPath(name.replace("\\", "/"))
        found = {match.resolve() for folder in self._folders for match in self._matches(folder / typed)}
        path = _only_one(sorted(found)) if found else self._feature_file(typed) or self._folders[0] / typed
        return FeatureSource(path) if is_feature_file(path) else path

    def _feature_file(self, typed: PurePosixPath) -> Path | None:
        """Find a feature file with this name and any of the known extensions."""
        for folder in self._folders:
            if files := list(filter(is_feature_file, self._alike(folder / f"{typed}{FEATURE_SUFFIXES[0]}"))):
                best = min(files, key=lambda file: FEATURE_SUFFIXES.index(file.suffix.lower()))
                return _only_one([file for file in files if file.suffix == best.suffix]).resolve()
        return None

    def _alike(self, path: Path) -> list[Path]:
        if path.parent not in self._listings:
            listing = self._listings[path.parent] = defaultdict(list)
            for member in sorted(path.parent.iterdir()) if path.parent.is_dir() else ():
                listing[lookup_key(member.name)].append(member)
        members = self._listings[path.parent].get(lookup_key(path.name), [])
        return spelled_closest(path.name, members, lambda member: member.name)

    def _matches(self, path: Path) -> list[Path]:
        if path.is_file():
            return [path]
        alike = [member for member in self._alike(path) if is_slide_name(member) or member.is_dir()]
        # Prefer the exact name, then a slide file, then a picture (often a preview), then a folder (often a
        # part of a MIRAX slide).
        files = [match for match in alike if match.is_file()]
        return (
            [file for file in files if file.name.casefold() == path.name.casefold()]
            or [file for file in files if file.suffix.lower() not in PICTURE_SUFFIXES]
            or files
            or [folder for folder in alike if len(find_slides(folder)) == 1 or PatchFolder.at(folder)]
        )


class FeatureFinder:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._first = paths[0]
        self._sources: dict[str, list[FeatureSource]] = defaultdict(list)
        for path in dict.fromkeys(path.resolve() for path in paths):
            # Files in a folder are not opened, which would be slow. So a file that holds many slides must be
            # given by its own path.
            sources = map(FeatureSource, find_feature_files(path)) if path.is_dir() else sources_in(path)
            for source in sources:
                self._sources[lookup_key(source.name)].append(source)

    def find(self, name: str) -> SlideInput:
        if found := spelled_closest(name, self._sources.get(lookup_key(name), []), lambda it: it.name):
            _only_one([source.path for source in found])
            return found[0]
        return FeatureSource(self._first / f"{name_key(name)}.h5")


@dataclass(frozen=True)
class MatchedSlides:
    """The slides in the service's catalog that a table's names were matched to."""

    sources: dict[str, SlideInput]
    digests: dict[str, str]  # of uploaded slides, so that they need not be hashed again
    mpps: dict[str, float]  # for rows that give none
    deleted: frozenset[str]

    def find(self, name: str) -> SlideInput:
        """Return the name's match, or else an impossible path, so that a table can reach no other file."""
        return self.sources.get(name) or Path(os.devnull, file_name(name))


def _only_one(paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        either = " or ".join(map(str, paths))
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"could be {either}. Name one of them, or move the other."
        )
    return paths[0]


@dataclass(frozen=True)
class CohortFiles:
    table: Path
    slide_folders: tuple[Path, ...] = ()  # searched besides the table's own folder
    feature_paths: tuple[Path, ...] = ()  # folders or files, used in place of slides
    declared: FeatureOptions = field(default_factory=FeatureOptions)
    slide_table: Path | None = None  # if given, `table` is the clinical table
    options: TableOptions = field(default_factory=TableOptions)
    corrections: Corrections = field(default_factory=dict)
    matched: MatchedSlides | None = None  # the service's matches; if given, no folder is searched

    @property
    def is_on_service(self) -> bool:
        return self.matched is not None
