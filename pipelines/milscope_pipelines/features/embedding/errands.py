"""Reads or times some of a bag's tiles, and stores nothing. Both decode, so they run in the child process."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from milscope.cohorts.patch_folders import PatchFolder
from milscope.geometry import Tiles
from milscope.progress import LOADING_STAGE, ReportProgress
from milscope.schemas.features import FeatureSpec
from milscope.slides.opening import open_slide
from milscope.slides.slide import Pixels
from milscope.stored_features.shards import Rows
from milscope_pipelines.features.embedding.batches import ReadBatch, cpu_batches, resized_batches
from milscope_pipelines.features.embedding.embedder import Embedder
from milscope_pipelines.features.embedding.patches import read_patch
from milscope_pipelines.features.embedding.streaming import encode_tiles

BATCH_TILES = 64
TIMED_SECONDS = 0.5


@dataclass(frozen=True)
class ChosenTiles:
    path: Path  # a slide, or a folder of patches
    mpp: float | None
    spec: FeatureSpec
    tiles: Tiles  # all of the bag's
    rows: Rows  # the chosen ones, in rising order

    def read(self, _: Embedder, report: ReportProgress) -> tuple[Rows, Pixels]:
        """Return the rows that could be read, and their pixels as the encoder takes them."""
        everything, readable, batches = range(len(self.rows)), [], []
        with self._reader(report) as read_batch:
            for start in everything[::BATCH_TILES]:
                report("reading tiles", start, len(everything))
                indices, pixels = read_batch(everything[start : start + BATCH_TILES])
                readable += indices
                batches.append(np.asarray(pixels))
        return self.rows[readable], np.concatenate(batches)

    def tiles_per_second(self, embedder: Embedder, report: ReportProgress) -> float:
        """Time the reading and encoding of these tiles, over and over if they are few."""
        report(LOADING_STAGE, 0, 1)
        engine, done, seconds = embedder.engine(self.spec), 0, 0.0
        while seconds < TIMED_SECONDS:
            with self._reader(report) as read_batch:
                started = time.perf_counter()
                work = encode_tiles(
                    len(self.rows), read_batch, [engine.encode], engine.batch_size, embedder.cores
                )
                with closing(work):
                    for tried, *_ in work:
                        done += tried
                        report("timing", 0, 1)
                seconds += time.perf_counter() - started
        return done / seconds

    @contextmanager
    def _reader(self, report: ReportProgress) -> Iterator[ReadBatch]:
        if not (patches := PatchFolder.at(self.path)):
            with open_slide(self.path, self.mpp) as slide:
                yield cpu_batches(slide, self.tiles[self.rows], self.spec)
            return
        files = list(patches.files)
        if len(files) != len(self.tiles):  # the bag has no rows for those that cannot be read
            files = []
            for done, file in enumerate(patches.files):
                report("reading tiles", done, len(patches.files))
                if read_patch(file, patches.side_px) is not None:
                    files.append(file)
        yield resized_batches(lambda at: read_patch(files[self.rows[at]], patches.side_px), self.spec)
