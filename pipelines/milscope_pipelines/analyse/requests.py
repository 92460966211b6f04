"""What an analysis is asked to do. The process that asks imports no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from milscope.annotations.outline import Outline
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import Precision
from milscope.settings import Settings
from milscope.storage.model_files import CARD_FILE, WEIGHTS_FILE, parse_card
from milscope.storage.model_store import ModelStore

if TYPE_CHECKING:
    from milscope_pipelines.features.embedding.embedder import Embedder

EMBEDDING_STAGE = "embedding"


@dataclass(frozen=True)
class ModelFiles:
    """A model as it stood when it was read. Replacing or removing the stored one does not change it."""

    card_json: bytes = field(repr=False)
    weights: bytes = field(repr=False)

    @classmethod
    def read(cls, settings: Settings, name: str) -> Self:
        return cls.load(ModelStore.of(settings).path(name))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls((folder / CARD_FILE).read_bytes(), (folder / WEIGHTS_FILE).read_bytes())
        except OSError as error:
            message = f"The model cannot be read ({error}). Import it again."
            raise MilscopeError(ErrorCode.INVALID_MODEL, message) from error

    def save(self, folder: Path) -> None:
        (folder / WEIGHTS_FILE).write_bytes(self.weights)
        (folder / CARD_FILE).write_bytes(self.card_json)

    @property
    def card(self) -> ModelCard:
        return parse_card(self.card_json)


@dataclass(frozen=True)
class AnalysisRequest:
    path: Path
    model: str | ModelFiles  # a name stands for the model that has it when the analysis starts
    mpp: float | None = None
    precision: Precision = "exact"
    outline: Outline | None = None
    content_sha256: str | None = None  # computed if not given
    detect_tissue: bool = True
    quality_checks: bool = True

    def model_files(self, settings: Settings) -> ModelFiles:
        return ModelFiles.read(settings, self.model) if isinstance(self.model, str) else self.model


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
