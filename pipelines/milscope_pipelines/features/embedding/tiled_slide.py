"""An open slide whose tiles have been chosen, and the ways to embed them."""

from dataclasses import dataclass

import numpy as np
import torch

from milscope.geometry import Tiles
from milscope.progress import ReportProgress, Stopwatch
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import Computation, OutlineCoverage
from milscope.slides.damage import check_damage
from milscope.slides.slide import Slide
from milscope.stored_features.folder import SlideFolder
from milscope.stored_features.shards import Rows
from milscope.tissue.tiling import TilePlan
from milscope_pipelines.features.bag import Bag, FeatureRows
from milscope_pipelines.features.embedding.batches import ReadBatch, cpu_batches
from milscope_pipelines.features.embedding.streaming import CheckedStore
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.engine import Engine
from milscope_pipelines.features.store.version_1 import take_over


@dataclass(frozen=True)
class TiledSlide:
    slide: Slide
    plan: TilePlan  # within the outline, if there is one
    detect_tissue: bool
    quality_checks: bool
    old_tile_lists: list[Tiles]
    outline: OutlineCoverage | None
    spec: FeatureSpec
    content_sha256: str
    folder: SlideFolder
    device: torch.device
    cores: CoreShare
    stopwatch: Stopwatch
    report: ReportProgress

    def store(self, engine: Engine, screening: bool = False) -> CheckedStore:
        arithmetic = f"{engine.arithmetic} screening" if screening else engine.arithmetic
        for tiles in self.old_tile_lists:
            take_over(self.folder, self.spec, tiles, arithmetic)
        return CheckedStore(self.folder, self.spec, self.plan.tiles, arithmetic, self.spec.tile_um)

    def fill(self, store: CheckedStore, engine: Engine, stage: str, screening: bool = False) -> None:
        """Embed every tile that the store lacks. Raises if too many cannot be read."""
        self.add_missing(store, np.arange(len(store.done)), engine, stage, screening)
        check_damage(int(np.sum(~store.is_complete)), len(store.done))
        self.stopwatch.lap(stage)

    def add_missing(
        self, store: CheckedStore, rows: Rows, engine: Engine, stage: str, screening: bool = False
    ) -> None:
        def reader_of(missing: Rows) -> ReadBatch:
            return self._reader(self.plan.tiles[missing], screening)

        store.add_missing(rows, reader_of, engine, self.cores, stage, self.report)

    def embed_exactly(self, store: CheckedStore, engine: Engine, note: str | None = None) -> Bag:
        self.fill(store, engine, "embedding")
        features = store.complete_rows()
        computation = Computation(
            arithmetic=engine.arithmetic,
            exact_tiles=len(features),
            reused_tiles=int((store.was_stored & store.is_complete).sum()),
            stored_as=store.stored_as,
            note=note,
        )
        return self.bag(store, features, computation)

    def bag(self, store: CheckedStore, features: FeatureRows, computation: Computation) -> Bag:
        """`features` are those of the store's complete tiles."""
        is_readable = store.is_complete
        unreadable = self.plan.tiles[~is_readable]
        damage = check_damage(len(unreadable), len(is_readable))
        flaws, staining = store.findings(self.plan.tiles[is_readable], may_be_glass=not self.detect_tissue)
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
            flaws=flaws,
            staining=staining,
            inked=self.plan.inked,
            detect_tissue=self.detect_tissue,
            quality_checks=self.quality_checks,
        )

    def _reader(self, tiles: Tiles, screening: bool) -> ReadBatch:
        if screening and self.device.type == "cuda":
            from milscope_pipelines.features.embedding.gpu_batches import (
                GpuBatches,  # torchvision takes seconds to import
            )

            return GpuBatches(self.slide, tiles, self.spec, self.device)
        return cpu_batches(self.slide, tiles, self.spec, screening or self.device.type == "cuda")
