"""What a tile's features depend on, apart from the slide."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema
from milscope.schemas.pooling import Pooling
from milscope.schemas.task import IfAny

# A card may come from anyone, and timm's other arguments can name a file to load or an address to fetch.
ShapeArgument = Literal[
    "act_layer",
    "depth",
    "embed_dim",
    "embed_layer",
    "img_size",
    "init_values",
    "mlp_layer",
    "mlp_ratio",
    "no_embed_class",
    "num_heads",
    "patch_size",
    "reg_tokens",
]
GIGAPATH_CROP = 224 / 256
COMPACT_ENCODER = "milscope/compact"  # its weights are inside the model, and never on a hub


@dataclass(frozen=True)
class _HeldWeights:
    content: bytes = field(default=b"", compare=False, repr=False)  # their digest is compared instead


class EncoderSpec(Schema):
    name: str  # a model hub repository, a folder, or the user's label for an encoder that milscope lacks
    arguments: dict[ShapeArgument, Any] = {}  # for the timm constructor
    pooling: Pooling
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    resize_filter: Literal["bilinear", "bicubic"]
    weights_sha256: str | None  # None where only another tool's feature files were seen
    # The share of a tile's side, about its centre, that the encoder sees. None is all of it.
    # Stored features are named by this class's JSON, and compiled encoders by its repr.
    crop: IfAny[float] = Field(default=None, ge=0.5, lt=1, repr=False)
    _held: _HeldWeights = PrivateAttr(_HeldWeights())  # copied and pickled with the spec, but never in JSON

    @property
    def is_compact(self) -> bool:
        return self.name == COMPACT_ENCODER

    def holding(self, weights: bytes) -> Self:
        """Return this compact encoder with these weights, a safetensors file, and their digest."""
        spec = self.model_copy(update={"weights_sha256": hashlib.sha256(weights).hexdigest()})
        spec._held = _HeldWeights(weights)
        return spec

    @property
    def held_weights(self) -> bytes:
        """A compact encoder's weights. Empty where the spec came from JSON alone."""
        return self._held.content


class FeatureSpec(Schema):
    encoder: EncoderSpec
    # Patches may come with no size on the glass, and feature files with neither size. Those are not stored.
    tile_um: IfAny[float] = Field(default=None, gt=0, le=10_000)
    tile_px: int = Field(default=0, le=2048, exclude_if=lambda side_px: side_px == 0)  # the encoder's input

    @model_validator(mode="after")
    def _input_is_large_enough(self) -> Self:
        if (self.tile_um or self.tile_px) and self.tile_px < 16:
            raise ValueError("`tile_px` must be at least 16")
        return self

    def holding(self, encoder_weights: bytes) -> Self:
        """Return this spec with its compact encoder's weights, which its JSON lacks, if there are any."""
        encoder = self.encoder.holding(encoder_weights) if encoder_weights else self.encoder
        return self.model_copy(update={"encoder": encoder})

    @property
    def uncropped_px(self) -> int:
        """The side to which a whole tile is resized."""
        return round(self.tile_px / (self.encoder.crop or 1))

    @property
    def kept_by_crop(self) -> slice:
        """The rows, and the columns, of a resized tile that go to the encoder."""
        margin_px = (self.uncropped_px - self.tile_px) // 2
        return slice(margin_px, margin_px + self.tile_px)

    def check_computable(self) -> None:
        """Refuse features that milscope has only ever read from files, and cannot compute from pixels."""
        if "/" not in self.encoder.name:
            raise _cannot_embed(f"milscope cannot run their encoder, {self.encoder.name}")
        if not self.tile_px:
            raise _cannot_embed("their tile size is not known")

    def slide_tile_um(self) -> float:
        """The size of the tiles to cut from a slide. Refuses features that milscope cannot compute."""
        self.check_computable()
        if self.tile_um is None:
            raise MilscopeError(
                ErrorCode.FEATURES_MISMATCH,
                "This model cannot analyse a slide: the size on the glass of the tiles that it learned from "
                "is not known. Give it such patches or features, or train it again with `tile_um`.",
            )
        return self.tile_um

    def describe_tiles(self) -> str:
        return f"{self.tile_um:g} µm, read at {self.tile_px} px" if self.tile_um else "size not known"


def _cannot_embed(cause: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.FEATURES_MISMATCH,
        f"This model cannot analyse a slide: it was trained on feature files, and {cause}. "
        "Give it feature files that were made as those were.",
    )
