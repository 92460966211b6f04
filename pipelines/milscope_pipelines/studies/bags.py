"""Gets the features of a cohort's slides. A slide that fails is reported and left out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from milscope.checked_tiles import CheckedTiles
from milscope.cohorts.feature_sources import FeatureSource
from milscope.cohorts.leaks import Digests
from milscope.cohorts.problems import some_of
from milscope.cohorts.samples import Entry, Per, Sample, samples_of
from milscope.cohorts.slide_lookup import CohortFiles, SlideFinder
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, ReportProgress
from milscope.results.tile_map import NO_LABEL
from milscope.schemas.base import Notice
from milscope.schemas.features import FeatureSpec
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.scratch import holding_features
from milscope_models.heads.learning.tile_pool import LabelledBag
from milscope_models.no_call import MOST_MISSED_FOR_ANY_CALL
from milscope_pipelines.analyse.feature_file import attached_bag
from milscope_pipelines.batch import each_slide
from milscope_pipelines.features.bag import Bag, FeatureRows
from milscope_pipelines.isolation.parent import borrowed_analyser
from milscope_pipelines.studies.annotations import SlideAnnotations, tile_classes
from milscope_pipelines.studies.checks import feature_file

# These errors leave one slide out. Any other, such as a full disk, would fail every slide, so it stops the
# work.
FAULTS_OF_ONE_SLIDE = {
    ErrorCode.CORRUPT_SLIDE,
    ErrorCode.INTERNAL_ERROR,
    ErrorCode.NO_TISSUE,
    ErrorCode.RESOLUTION_TOO_LOW,
    ErrorCode.TOO_LARGE,
    ErrorCode.UNSUPPORTED_SLIDE,
    ErrorCode.WORKER_CRASHED,
}
# If a larger share of the slides fails, training stops: the rest are not the cohort that the user meant.
MOST_LEFT_OUT = 0.2


class Bags(dict[Entry, Bag]):
    """The bag of each slide that has one. Their features stay on disk."""

    def __init__(self) -> None:
        self.left_out: dict[Entry, Notice] = {}
        self.attached_slides: dict[Entry, Path] = {}

    def slide_file(self, entry: Entry) -> Path | None:
        return entry.source if isinstance(entry.source, Path) else self.attached_slides.get(entry)

    def enough_of(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the slides that have a bag. Raise if too many failed, or are mostly blurred or inked."""
        present = [entry for entry in entries if entry in self]
        if (failed := len(entries) - len(present)) > MOST_LEFT_OUT * len(entries):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{failed} of {len(entries)} slides could not be embedded. Mend them, or remove "
                "their rows, and run this again: the other slides' features are stored.",
            )
        if (flawed := sum(_is_mostly_flawed(self[entry]) for entry in present)) > MOST_LEFT_OUT * len(
            entries
        ):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{flawed} of {len(entries)} slides are mostly out of focus or under ink. Scan them again, "
                "or remove their rows, and run this again: the other slides' features are stored.",
            )
        return present

    def any_of(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the test slides that have a bag, or raise if none has."""
        present = [entry for entry in entries if entry in self]
        if entries and not present:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT, "No test slide could be embedded. Mend or replace them."
            )
        return present


@contextmanager
def cohort_bags(
    settings: Settings,
    spec: FeatureSpec,
    files: CohortFiles,
    digests: Digests,
    reporter: Reporter,
    embedded: Callable[[Entry], Bag] | None = None,
) -> Iterator[Bags]:
    """Yield the bags of all the slides in `digests`. Their features can be read until the block ends.

    Give `embedded` if other processes have embedded the slides already.
    """
    bags, finder = Bags(), SlideFinder(files.slide_folders)
    unattached: dict[Entry, MilscopeError] = {}

    def bag_of(entry: Entry, report: ReportProgress) -> Bag:
        if not isinstance(entry.source, FeatureSource):
            if embedded:
                return embedded(entry)
            return embedder.embed(
                entry.source, spec, mpp=entry.mpp, content_sha256=digests[entry], report=report
            )
        file = feature_file(entry, files.declared)
        try:
            if files.slide_folders and isinstance(slide := finder.find(entry.source.name), Path):
                bag = attached_bag(file, slide, entry.mpp)
                bags.attached_slides[entry] = slide
                return bag
        except MilscopeError as error:  # the slide only serves to show the result, so the study goes on
            unattached[entry] = error
        return file.bag(needs_positions=False)

    # A slide may be deleted on the service while its features are in use here.
    with holding_features(DataFolder(settings.data_dir), digests.values()):
        with borrowed_analyser(settings) as embedder:
            for entry, bag in each_slide(list(digests), "getting features", bag_of, reporter):
                if not isinstance(bag, MilscopeError):
                    bags[entry] = bag
                elif bag.code in FAULTS_OF_ONE_SLIDE:
                    bags.left_out[entry] = bag.notice
                    reporter.say(f"Left out {entry}: {bag}")
                else:
                    raise bag
        if unattached:
            reporter.note(
                "These results are not tied to a slide, so the viewer cannot show them: "
                f"{some_of(list(unattached))}. For the first: {next(iter(unattached.values())).message}"
            )
        if flawed := [entry for entry, bag in bags.items() if _is_mostly_flawed(bag)]:
            reporter.note(
                "These slides are mostly out of focus, under ink or unreadable, so they get no call and no "
                f"model learns from them: {some_of(flawed)}."
            )
        yield bags


@dataclass(frozen=True)
class JoinedRows:
    """The features of several slides joined into one bag, optionally with only some rows chosen."""

    parts: Sequence[ArrayLike]
    is_chosen: NDArray[np.bool_] | None = None

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        rows = np.concatenate([np.asarray(part) for part in self.parts])
        return rows if self.is_chosen is None else rows[self.is_chosen]


def sample_features(sample: Sample, bags: Bags) -> tuple[FeatureRows | JoinedRows, CheckedTiles]:
    own = sorted((bags[entry] for entry in sample.slides), key=_content)
    features = JoinedRows([bag.features for bag in own]) if len(own) > 1 else own[0].features
    return features, CheckedTiles.joined([bag.checked for bag in own])


def labelled_bags(
    entries: Sequence[Entry],
    per: Per,
    bags: Bags,
    annotations: Mapping[Entry, SlideAnnotations] | None = None,
) -> list[LabelledBag]:
    """Return the bags to train on, without flawed tiles and without slides that are mostly flawed."""
    usable = [entry for entry in entries if not _is_mostly_flawed(bags[entry])]
    # Sort by content hash, so that neither the rows' order nor the files' names change a seeded run.
    samples = samples_of(sorted(usable, key=lambda entry: _content(bags[entry])), per)
    return [_labelled_bag(sample, bags, annotations or {}) for sample in samples]


def _labelled_bag(sample: Sample, bags: Bags, annotations: Mapping[Entry, SlideAnnotations]) -> LabelledBag:
    features, checked = sample_features(sample, bags)
    is_sound = checked.is_sound
    return LabelledBag(
        features if is_sound.all() else JoinedRows([features], is_sound),
        sample.target,
        sample.case,
        sample.slides[0].split == "validation",
        checked.tiles if is_sound.all() else checked.tiles[is_sound],
        _tile_labels(sample, bags, annotations)[is_sound] if annotations.keys() & sample.slides else None,
        checked.staining.eosin if checked.staining else None,
    )


def _tile_labels(
    sample: Sample, bags: Bags, annotations: Mapping[Entry, SlideAnnotations]
) -> NDArray[np.int64]:
    """Return each tile's class from the annotations, in the order that `sample_features` uses."""

    def of_slide(entry: Entry) -> NDArray[np.int64]:
        bag = bags[entry]
        return (
            tile_classes(annotations[entry], bag)
            if entry in annotations
            else np.full(len(bag.tiles), NO_LABEL)
        )

    return np.concatenate(
        [of_slide(entry) for entry in sorted(sample.slides, key=lambda it: _content(bags[it]))]
    )


def _is_mostly_flawed(bag: Bag) -> bool:
    return sum(bag.checked.missed_shares().values()) > MOST_MISSED_FOR_ANY_CALL


def _content(bag: Bag) -> str:
    return bag.content_sha256
