"""An open slide whose tiles have been chosen, and the ways to embed them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from milscope.geometry import Tiles
from milscope.progress import ReportProgress, Stopwatch
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import Computation, OutlineCoverage
from milscope.slides.damage import check_damage
from milscope.slides.slide import Slide
from milscope.slides.tiling import TilePlan
from milscope_pipelines.features.bag import Bag, FeatureRows
from milscope_pipelines.features.embedding.batches import ReadBatch, cpu_batches
from milscope_pipelines.features.embedding.streaming import store_tiles
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.engine import Engine
from milscope_pipelines.features.store.folder import SlideFolder
from milscope_pipelines.features.store.shards import FeatureStore, Rows
from milscope_pipelines.features.store.version_1 import take_over


@dataclass(frozen=True)
class TiledSlide:
    slide: Slide
    plan: TilePlan  # within the outline, if there is one
    tissue: Tiles  # all of it
    outline: OutlineCoverage | None
    spec: FeatureSpec
    content_sha256: str
    folder: SlideFolder
    device: torch.device
    cores: CoreShare
    stopwatch: Stopwatch
    report: ReportProgress

    def store(self, engine: Engine, screening: bool = False) -> FeatureStore:
        arithmetic = f"{engine.arithmetic} screening" if screening else engine.arithmetic
        take_over(self.folder, self.spec, self.tissue, arithmetic)
        if self.outline:
            take_over(self.folder, self.spec, self.plan.tiles, arithmetic)
        return FeatureStore(self.folder, self.spec, self.plan.tiles, arithmetic)

    def fill(self, store: FeatureStore, engine: Engine, stage: str, screening: bool = False) -> None:
        """Embed every tile that the store lacks. Raises if too many cannot be read."""
        self.add_missing(store, np.arange(len(store.done)), engine, stage, screening)
        check_damage(int(np.sum(~store.done)), len(store.done))
        self.stopwatch.lap(stage)

    def add_missing(
        self, store: FeatureStore, rows: Rows, engine: Engine, stage: str, screening: bool = False
    ) -> None:
        """Embed those of these tiles that the store lacks. However this ends, what was done is kept."""
        missing = rows[~store.done[rows]]
        if not len(missing):
            return
        read_batch = self._reader(self.plan.tiles[missing], screening)
        store_tiles(store, missing, read_batch, engine, self.cores, stage, self.report)

    def embed_exactly(self, store: FeatureStore, engine: Engine, note: str | None = None) -> Bag:
        self.fill(store, engine, "embedding")
        features = store.rows()
        computation = Computation(
            arithmetic=engine.arithmetic,
            exact_tiles=len(features),
            reused_tiles=int(store.was_stored.sum()),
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
            outline=self.outline,
        )

    def _reader(self, tiles: Tiles, screening: bool) -> ReadBatch:
        if screening and self.device.type == "cuda":
            from milscope_pipelines.features.embedding.gpu_batches import (
                GpuBatches,  # torchvision takes seconds to import
            )

            return GpuBatches(self.slide, tiles, self.spec, self.device)
        return cpu_batches(self.slide, tiles, self.spec, screening)
