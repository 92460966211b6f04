"""What an analysis is asked to do. The process that asks imports no torch."""

from dataclasses import dataclass
from pathlib import Path

from milscope.annotations.outline import Outline
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import Precision

# No slide is touched in this stage, and a first download may rightly take long.
LOADING_STAGE = "loading the model"


@dataclass(frozen=True)
class AnalysisRequest:
    path: Path
    model: str
    mpp: float | None = None
    precision: Precision = "exact"
    outline: Outline | None = None
    content_sha256: str | None = None  # computed if not given


@dataclass(frozen=True)
class EmbeddingRequest:
    path: Path
    spec: FeatureSpec
    mpp: float | None = None
    content_sha256: str | None = None
