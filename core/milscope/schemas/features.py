"""What a tile's features depend on, apart from the slide."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema
from milscope.schemas.pooling import Pooling
from milscope.schemas.task import IfAny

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
    name: str  # a model hub repository, a folder, or the user's label for an encoder that milscope lacks
    arguments: dict[ShapeArgument, Any] = {}  # for the timm constructor
    pooling: Pooling
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resize_filter: Literal["bilinear", "bicubic"]
    weights_sha256: str | None  # None where only another tool's feature files were seen


class FeatureSpec(Schema):
    encoder: EncoderSpec
    # Bags with no coordinates may come with neither size. The sizes are then None and 0, and are not stored.
    tile_um: IfAny[float] = Field(default=None, gt=0, le=10_000)
    tile_px: int = Field(default=0, le=2048, exclude_if=lambda side_px: side_px == 0)  # the encoder's input

    @model_validator(mode="after")
    def _input_is_large_enough(self) -> Self:
        if (self.tile_um or self.tile_px) and self.tile_px < 16:
            raise ValueError("`tile_px` must be at least 16")
        return self

    def slide_tile_um(self) -> float:
        """The size of the tiles to cut from a slide. Refuses features that milscope cannot compute."""
        if "/" not in self.encoder.name:
            cause = f"milscope cannot run their encoder, {self.encoder.name}"
        elif self.tile_um is None:
            cause = "their tile size is not known"
        else:
            return self.tile_um
        raise MilscopeError(
            ErrorCode.FEATURES_MISMATCH,
            f"This model cannot analyse a slide: it was trained on feature files, and {cause}. "
            "Give it feature files that were made as those were.",
        )

    def describe_tiles(self) -> str:
        return f"{self.tile_um:g} µm, read at {self.tile_px} px" if self.tile_um else "size not known"
