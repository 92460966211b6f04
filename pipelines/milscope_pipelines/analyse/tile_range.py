"""A share of one slide's embedding, for a worker that would otherwise be idle."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from milscope.progress import ReportProgress
from milscope.schemas.features import FeatureSpec
from milscope_pipelines.analyse.requests import AnalysisRequest

if TYPE_CHECKING:
    from milscope_pipelines.features.embedding.embedder import Embedder

EMBEDDING_STAGE = "embedding"


@dataclass(frozen=True)
class TileRange:
    request: AnalysisRequest
    spec: FeatureSpec
    start: int  # among the tiles of the request's plan
    stop: int

    def embed(self, embedder: "Embedder", report: ReportProgress) -> None:
        """Store these tiles' features, where the slide's analysis will find them."""
        asked, engine = self.request, embedder.engine(self.spec)
        with embedder.tiled(
            asked.path,
            self.spec,
            asked.mpp,
            asked.outline,
            asked.content_sha256,
            report,
            asked.detect_tissue,
            asked.quality_checks,
        ) as tiled:
            rows = np.arange(len(tiled.plan.tiles))[self.start : self.stop]
            tiled.add_missing(tiled.store(engine), rows, engine, EMBEDDING_STAGE)
