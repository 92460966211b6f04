"""Embeds a cohort's slides one by one. A slide that fails is set aside by name, and the rest go on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from milscope.cohorts.feature_sources import FeatureSource
from milscope.cohorts.labels import Entry
from milscope.cohorts.leaks import Digests
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, ReportProgress
from milscope.schemas.base import Notice
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.feature_holds import holding_features
from milscope_models.training.bags import LabelledBag
from milscope_pipelines.analyse.warm_child import borrowed_analyser
from milscope_pipelines.batch import each_slide
from milscope_pipelines.cohort.checks import feature_file
from milscope_pipelines.features.bag import Bag

# Anything else, such as a full disk, would fail every slide, and stops the work.
FAULTS_OF_ONE_SLIDE = {
    ErrorCode.CORRUPT_SLIDE,
    ErrorCode.INTERNAL_ERROR,
    ErrorCode.NO_TISSUE,
    ErrorCode.RESOLUTION_TOO_LOW,
    ErrorCode.TOO_LARGE,
    ErrorCode.UNSUPPORTED_SLIDE,
    ErrorCode.WORKER_CRASHED,
}
# Past this share, the slides that remain are not the cohort that the user meant.
MOST_LEFT_OUT = 0.2


class CohortBags:
    def __init__(
        self,
        settings: Settings,
        spec: FeatureSpec,
        declared: FeatureOptions,
        digests: Digests,
        reporter: Reporter,
    ) -> None:
        self.left_out: dict[Entry, Notice] = {}
        self._borrowed = ExitStack()
        # A slide may be deleted on the service while its features are in use here.
        self._borrowed.enter_context(holding_features(DataFolder(settings.data_dir), digests.values()))
        self._embedder = self._borrowed.enter_context(borrowed_analyser(settings))
        self._spec, self._declared, self._digests, self._reporter = spec, declared, digests, reporter

    def each(self, entries: Sequence[Entry], stage: str) -> Iterator[tuple[Entry, Bag]]:
        for entry, bag in each_slide(entries, stage, self._bag, self._reporter):
            if not isinstance(bag, MilscopeError):
                yield entry, bag
            elif bag.code in FAULTS_OF_ONE_SLIDE:
                self.left_out[entry] = bag.notice
                self._reporter.say(f"Left out {entry}: {bag}")
            else:
                raise bag

    def labelled(self, entries: Sequence[Entry], classes: Sequence[str]) -> dict[Entry, LabelledBag]:
        """Their features stay on disk."""
        bags = self.each(entries, "embedding")
        labelled = {entry: LabelledBag(bag.features, entry.label, entry.group) for entry, bag in bags}
        if len(self.left_out) > MOST_LEFT_OUT * len(entries):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{len(self.left_out)} of {len(entries)} slides could not be embedded. Mend them, or remove "
                "their rows, and run this again: the other slides' features are stored.",
            )
        return labelled

    def close(self) -> None:
        self._borrowed.close()

    def _bag(self, entry: Entry, report: ReportProgress) -> Bag:
        if isinstance(entry.source, FeatureSource):
            return feature_file(entry, self._declared).bag(needs_positions=False)
        return self._embedder.embed(
            entry.source,
            self._spec,
            mpp=entry.mpp,
            content_sha256=self._digests[entry],
            report=report,
        )
