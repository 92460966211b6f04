"""What can be set about fitting a model. docs/models.md explains each setting."""

from typing import Annotated, Literal

from pydantic import Field

from milscope.schemas.base import Schema

AttentionKind = Literal["gated", "multihead"]
Recipe = Literal["default", "paper"]
Epochs = Annotated[int, Field(ge=1, le=10_000)]
LearningRate = Annotated[float, Field(gt=0, le=1)]


class TrainingOptions(Schema):
    """Where a setting is None or empty, the recipe decides."""

    seed: int = Field(0, ge=0, le=2**31)
    device: str = "auto"  # or cpu, cuda, cuda:N
    heads: tuple[str, ...] = ()
    recipe: Recipe = "default"
    epochs: Epochs | None = None  # for every head that has no setting of its own

    attention: AttentionKind = "gated"
    branches: int = Field(5, ge=1, le=64)
    top_k: int = Field(10, ge=0)
    mask_probability: float = Field(0.6, ge=0, le=1)
    diversity_weight: float | None = Field(None, ge=0, le=1000)
    acmil_epochs: Epochs | None = None
    acmil_learning_rate: LearningRate | None = None

    members: int = Field(1, ge=1, le=64)  # TargetedMIL's scorers in each network of the ensemble
    targetedmil_epochs: Epochs | None = None
    targetedmil_learning_rate: LearningRate | None = None
