"""What a tile's features depend on, apart from the slide."""

from typing import Any, Literal

from pydantic import Field

from milscope.schemas.base import Schema
from milscope.schemas.pooling import Pooling

# A card may come from anyone, and timm's other arguments can name a file to load or an address to fetch.
ShapeArgument = Literal[
    "act_layer",
    "depth",
    "embed_dim",
    "img_size",
    "init_values",
    "mlp_layer",
    "mlp_ratio",
    "no_embed_class",
    "num_heads",
    "patch_size",
    "reg_tokens",
]


class EncoderSpec(Schema):
    name: str  # a model hub repository, or a folder
    arguments: dict[ShapeArgument, Any] = {}  # for the timm constructor
    pooling: Pooling
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resize_filter: Literal["bilinear", "bicubic"]
    weights_sha256: str | None  # None where only another tool's feature files were seen


class FeatureSpec(Schema):
    encoder: EncoderSpec
    tile_um: float = Field(gt=0, le=10_000)
    tile_px: int = Field(ge=16, le=2048)  # the side of the encoder's input
