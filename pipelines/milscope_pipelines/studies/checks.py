"""Checks that each of a cohort's slides can be embedded, before the slow work starts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from milscope.cohorts.feature_sources import FeatureSource
from milscope.cohorts.leaks import check_no_copies
from milscope.cohorts.patch_folders import PatchFolder
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, ReportProgress
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.settings import Settings
from milscope.slides.digest import SlideDigest
from milscope_pipelines.batch import each_slide
from milscope_pipelines.features.files.reading import FeatureFile
from milscope_pipelines.isolation.parent import borrowed_analyser

Outcome = TypeVar("Outcome")


class Checker:
    """Checks slides and feature files, and adds each fault to `problems`."""

    def __init__(self, declared: FeatureOptions, problems: Problems, reporter: Reporter) -> None:
        self._declared, self._problems, self._reporter = declared, problems, reporter

    def for_model(self, entries: Sequence[Entry], card: ModelCard) -> None:
        if are_feature_files(entries):
            self.feature_files(entries, card)
        else:
            spec = card.features
            are_patches = all(PatchFolder.at(path) for path, _ in slide_inputs(entries, self._declared))
            self._declared.check_left_to_model(for_patches=are_patches)
            spec.check_computable()
            self.slides(entries, spec.tile_um if are_patches else spec.slide_tile_um(), spec.tile_px)

    def slides(self, entries: Sequence[Entry], tile_um: float | None, tile_px: int) -> None:
        """Check that each slide opens and has a pixel size. `tile_um` may be None only for patches."""

        def check(entry: Entry) -> None:
            if isinstance(entry.source, FeatureSource):
                raise MilscopeError(
                    ErrorCode.INVALID_INPUT, "A table names slides or feature files, not both."
                )
            if patches := PatchFolder.at(entry.source):
                patches.check_size(replace(self._declared, mpp=entry.mpp), tile_um)
            elif (
                tile_um and decoder.check_header(entry.source, entry.mpp, tile_um, tile_px).pixel_size is None
            ):
                advice = "The file gives no pixel size. Add a column headed mpp to the table, or give `mpp`."
                raise MilscopeError(ErrorCode.MPP_UNKNOWN, advice)

        with borrowed_analyser(Settings()) as decoder:
            for _ in self._each(entries, "opening slides", check):
                pass

    def feature_files(self, entries: Sequence[Entry], card: ModelCard | None) -> FeatureSpec | None:
        """Check that the files suit the model, or with no model the first file, and return their spec."""
        first: list[FeatureFile] = []

        def check(entry: Entry) -> FeatureSpec:
            file = feature_file(entry, self._declared)
            if card:
                file.check_fits(card)
            elif first:
                file.check_like(first[0])
            else:
                first.append(file)
            return file.spec

        specs = [spec for _, spec in self._each(entries, "opening feature files", check)]
        return specs[0] if specs else None

    def digests(self, entries: Sequence[Entry], needs_positions: bool) -> dict[Entry, str]:
        def digest(entry: Entry) -> str:
            if isinstance(entry.source, FeatureSource):
                bag = feature_file(entry, self._declared).bag(needs_positions=needs_positions)
                sha256, has_positions = bag.content_sha256, bag.tiles.has_positions
            elif patches := PatchFolder.at(entry.source):
                return patches.sha256()
            elif entry.sha256:
                return SlideDigest.trusted(entry.sha256, entry.source)
            else:
                return SlideDigest.read(entry.source)
            if needs_positions and not has_positions:
                raise MilscopeError(
                    ErrorCode.INVALID_INPUT,
                    "Its tiles' positions on the slide are not known, so no annotation applies to them. "
                    "Give the slide, or a feature file with coordinates.",
                )
            return sha256

        digests = dict(self._each(entries, "comparing contents", digest))
        check_no_copies(digests, self._problems)
        return digests

    def _each(
        self, entries: Sequence[Entry], stage: str, work: Callable[[Entry], Outcome]
    ) -> Iterator[tuple[Entry, Outcome]]:
        def check(entry: Entry, report: ReportProgress) -> Outcome:
            _check_exists(entry)
            return work(entry)

        for entry, outcome in each_slide(entries, stage, check, self._reporter):
            if isinstance(outcome, MilscopeError):
                self._problems.add(outcome.message, entry, code=outcome.code)
            else:
                yield entry, outcome


def are_feature_files(entries: Sequence[Entry]) -> bool:
    return all(isinstance(entry.source, FeatureSource) for entry in entries)


def slide_inputs(entries: Sequence[Entry], declared: FeatureOptions) -> list[tuple[Path, FeatureOptions]]:
    """The slides and folders of patches, each with its row's pixel size."""
    return [(one.source, replace(declared, mpp=one.mpp)) for one in entries if isinstance(one.source, Path)]


def feature_file(entry: Entry, declared: FeatureOptions) -> FeatureFile:
    assert isinstance(entry.source, FeatureSource)
    return FeatureFile(entry.source, replace(declared, mpp=entry.mpp))


def _check_exists(entry: Entry) -> None:
    if not (entry.source.path if isinstance(entry.source, FeatureSource) else entry.source).exists():
        raise MilscopeError(
            ErrorCode.NOT_FOUND,
            "No such file. Correct the name, which is relative to the table, or say where to look with "
            "`slides` or `features`.",
        )
