"""Reads and encodes tiles in threads, and stores their features beside the measures of their pixels."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from milscope.checked_tiles import Flaws
from milscope.geometry import Tiles
from milscope.progress import ReportProgress
from milscope.schemas.assessment import Staining
from milscope.schemas.features import FeatureSpec
from milscope.stored_features.folder import SlideFolder
from milscope.stored_features.shards import Features, FeatureStore, Rows, StoredRows
from milscope_models.devices import torch_threads
from milscope_pipelines.features.embedding.batches import ReadBatch
from milscope_pipelines.features.embedding.pixel_checks import (
    FOCUS_PIXEL_UM,
    MEASURES_VERSION,
    Measures,
    find_flaws,
    find_staining,
    measure_tiles,
)
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.cuda import beside_the_encoder
from milscope_pipelines.features.engines.engine import Engine

_RESHARE_SECONDS = 2
_CHECKPOINT_SECONDS = 2

Compute = Callable[[Tensor], Features]  # from a batch's pixels to a row for each tile
# How many tiles were tried, the indices of those that could be read, and the rows from each computation.
EncodedBatch = tuple[int, list[int], list[Features]]


def store_tiles(
    work: Mapping[FeatureStore, Compute],
    missing: Rows,
    read_batch: ReadBatch,
    batch_size: int,
    cores: CoreShare,
    stage: str,
    report: ReportProgress,
) -> None:
    """Fill each store for the `missing` tiles, which `read_batch` counts from 0.

    However this ends, the work is kept.
    """

    def checkpoint() -> None:
        for store in work:
            store.checkpoint()

    total = len(next(iter(work)).done)
    done, saved_at = total - len(missing), time.monotonic()
    report(stage, done, total)
    try:
        with closing(encode_tiles(len(missing), read_batch, [*work.values()], batch_size, cores)) as batches:
            for tried, readable, computed in batches:
                for store, rows in zip(work, computed, strict=False):
                    store.write(missing[readable], rows)
                if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                    checkpoint()
                    saved_at = time.monotonic()
                done += tried
                report(stage, done, total)
    finally:
        checkpoint()


def encode_tiles(
    tile_count: int, read_batch: ReadBatch, computations: Sequence[Compute], batch_size: int, cores: CoreShare
) -> Generator[EncodedBatch]:
    """Yield batches as they finish. Only a few are in memory at once."""

    def encode(start: int) -> EncodedBatch:
        indices = range(start, min(start + batch_size, tile_count))
        readable, pixels = read_batch(indices)
        return len(indices), readable, [compute(pixels) for compute in computations if readable]

    starts = iter(range(0, tile_count, batch_size))
    running: set[Future[EncodedBatch]] = set()
    # Each batch has a thread of its own, so torch needs no more. There is one batch more than there are
    # cores, so that no core waits for a read.
    with cores.working(), torch_threads(1), ThreadPoolExecutor(cores.allowed + 1, "embed") as pool:
        threads = _now_and_then(cores.threads)
        while True:
            free = max(0, next(threads) + 1 - len(running))
            running |= {pool.submit(encode, start) for start in itertools.islice(starts, free)}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                yield future.result()


def _now_and_then(measure: Callable[[], int]) -> Iterator[int]:
    while True:
        value, until = measure(), time.monotonic() + _RESHARE_SECONDS
        while time.monotonic() < until:
            yield value


class CheckedStore(FeatureStore):
    """The measures have shards of their own, so features that came without them need no encoder."""

    def __init__(
        self, folder: SlideFolder, spec: FeatureSpec, tiles: Tiles, arithmetic: str, tile_um: float | None
    ) -> None:
        super().__init__(folder, spec, tiles, arithmetic)
        self._pixel_um = tile_um / spec.uncropped_px if tile_um else FOCUS_PIXEL_UM
        self._scan_pixel_um = self._pixel_um * spec.uncropped_px / min(tiles.width_px, tiles.height_px)
        kind = f"{arithmetic}, pixel measures {MEASURES_VERSION} at {self._pixel_um}"
        self._measures = FeatureStore(folder, spec, tiles, kind)

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        """Which tiles have both their features and their measures."""
        return self.done & self._measures.done

    def add_missing(
        self,
        rows: Rows,
        reader_of: Callable[[Rows], ReadBatch],
        engine: Engine,
        cores: CoreShare,
        stage: str,
        report: ReportProgress,
    ) -> None:
        """Embed and measure those of these tiles that lack it. However this ends, what was done is kept."""

        def fill(missing: Rows, work: dict[FeatureStore, Compute], stage: str) -> None:
            if len(missing):
                store_tiles(work, missing, reader_of(missing), engine.batch_size, cores, stage, report)

        unmeasured = rows[self.done[rows] & ~self._measures.done[rows]]
        fill(rows[~self.done[rows]], {self._measures: self._measure, self: engine.encode}, stage)
        fill(unmeasured, {self._measures: self._measure}, "checking tiles")

    def complete_rows(self) -> StoredRows:
        return self.rows(np.flatnonzero(self.is_complete))

    def findings(self, tiles: Tiles, may_be_glass: bool = False) -> tuple[Flaws, Staining]:
        """Return the flaw of each complete tile, and their staining. `tiles` says where those lie."""
        measures = np.asarray(self._measures.rows(np.flatnonzero(self.is_complete)))
        flaws = find_flaws(measures, tiles, may_be_glass)
        return flaws, find_staining(measures, flaws)

    def _measure(self, pixels: Tensor) -> Measures:
        with beside_the_encoder(pixels.device):
            return measure_tiles(pixels, self._pixel_um, self._scan_pixel_um)
