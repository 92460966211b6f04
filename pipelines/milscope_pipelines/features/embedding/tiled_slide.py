"""An open slide whose tiles have been chosen, and the ways to embed them."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from milscope.geometry import Tiles
from milscope.progress import ReportProgress, Stopwatch
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import Computation
from milscope.slides.damage import check_damage
from milscope.slides.slide import Slide
from milscope.slides.tiling import TilePlan
from milscope_pipelines.features.bag import Bag, FeatureRows
from milscope_pipelines.features.embedding.batches import ReadBatch, cpu_batches
from milscope_pipelines.features.embedding.streaming import encode_tiles
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.engine import Engine
from milscope_pipelines.features.store import FeatureStore

_CHECKPOINT_SECONDS = 2


@dataclass(frozen=True)
class TiledSlide:
    slide: Slide
    plan: TilePlan
    spec: FeatureSpec
    content_sha256: str
    features_folder: Path
    device: torch.device
    cores: CoreShare
    stopwatch: Stopwatch
    report: ReportProgress

    def store(self, engine: Engine, screening: bool = False) -> FeatureStore:
        arithmetic = f"{engine.arithmetic} screening" if screening else engine.arithmetic
        return FeatureStore(self.features_folder, self.spec, self.plan.tiles, arithmetic)

    def encode(
        self, rows: NDArray[np.intp], engine: Engine, stage: str, screening: bool = False
    ) -> Generator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
        """Yield (rows, features) for these tiles, less the unreadable ones, in any order."""
        total = len(self.plan.tiles)
        done = total - len(rows)
        self.report(stage, done, total)
        read_batch = self._reader(self.plan.tiles[rows], screening)
        with closing(encode_tiles(len(rows), read_batch, engine, self.cores)) as batches:
            for tried, readable, features in batches:
                if readable:
                    yield rows[readable], features
                done += tried
                self.report(stage, done, total)

    def fill(self, store: FeatureStore, engine: Engine, stage: str, screening: bool = False) -> None:
        """Embed what the store lacks. However this ends, a later call goes on from there."""
        missing = np.flatnonzero(~store.done)
        if len(missing):
            saved_at = time.monotonic()
            try:
                with closing(self.encode(missing, engine, stage, screening)) as batches:
                    for rows, features in batches:
                        store.write(rows, features)
                        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                            store.checkpoint()
                            saved_at = time.monotonic()
            finally:
                store.checkpoint()
        check_damage(int(np.sum(~store.done)), len(store.done))
        self.stopwatch.lap(stage)

    def embed_exactly(self, store: FeatureStore, engine: Engine, note: str | None = None) -> Bag:
        self.fill(store, engine, "embedding")
        features = store.rows()
        computation = Computation(
            arithmetic=engine.arithmetic,
            exact_tiles=len(features),
            reused_tiles=store.reused_count,
            note=note,
        )
        return self.bag(store.done, features, computation)

    def bag(self, is_readable: NDArray[np.bool_], features: FeatureRows, computation: Computation) -> Bag:
        unreadable = self.plan.tiles[~is_readable]
        damage = check_damage(len(unreadable), len(is_readable))
        return Bag(
            slide=self.slide.info,
            tiles=self.plan.tiles[is_readable],
            features=features,
            content_sha256=self.content_sha256,
            slide_sha256=self.content_sha256,
            unreadable=unreadable,
            warnings=[*self.plan.warnings, *filter(None, [damage])],
            seconds=self.stopwatch.seconds,
            computation=computation,
            device=str(self.device),
        )

    def _reader(self, tiles: Tiles, screening: bool) -> ReadBatch:
        if screening and self.device.type == "cuda":
            from milscope_pipelines.features.embedding.gpu_batches import (
                GpuBatches,  # torchvision takes seconds to import
            )

            return GpuBatches(self.slide, tiles, self.spec, self.device)
        return cpu_batches(self.slide, tiles, self.spec, screening)
