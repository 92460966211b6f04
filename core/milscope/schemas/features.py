"""What a tile's features depend on, apart from the slide."""

from typing import Any, Literal

from pydantic import Field

from milscope.schemas.base import Schema

Pooling = Literal["final", "last_three_stages", "enlarged_texture", "class_and_mean"]


class EncoderSpec(Schema):
    name: str  # a model hub repository, or a folder
    arguments: dict[str, Any] = {}  # for the timm constructor
    pooling: Pooling
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resize_filter: Literal["bilinear", "bicubic"]
    weights_sha256: str | None  # None where only another tool's feature files were seen


class FeatureSpec(Schema):
    encoder: EncoderSpec
    tile_um: float = Field(gt=0, le=10_000)
    tile_px: int = Field(ge=16, le=2048)  # the side of the encoder's input
