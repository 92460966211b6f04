"""What can be set about training. docs/models.md explains each setting."""

from pydantic import Field

from milscope.schemas.base import Schema
from milscope.schemas.model_card import AttentionKind


class TrainingOptions(Schema):
    seed: int = Field(0, ge=0)
    device: str = "auto"  # or cpu, cuda, cuda:N

    attention: AttentionKind = "gated"
    branches: int = Field(5, ge=1, le=64)
    top_k: int = Field(10, ge=0)
    mask_probability: float = Field(0.6, ge=0, le=1)
    diversity_weight: float = Field(1, ge=0)
    acmil_epochs: int = Field(100, ge=1)
    acmil_learning_rate: float = Field(2e-4, gt=0)

    members: int = Field(3, ge=1, le=64)
    alpha: float = Field(1000, gt=0)
    targetedmil_weight_decay: float = Field(0.01, ge=0)
    warm_up_share: float = Field(0.5, gt=0, lt=1)  # of the epochs, after which a bag has one target tile
    targetedmil_epochs: int = Field(40, ge=1)
    targetedmil_learning_rate: float = Field(5e-4, gt=0)
