"""The options that declare how feature files were computed, or choose how to compute new features."""

import math
from dataclasses import dataclass

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.pooling import Pooling
from milscope.schemas.slide import users_pixel_size

# The ACMIL paper's tiles: 256 px at 20x, resized for the encoder.
DEFAULT_TILE_UM = 128.0
DEFAULT_TILE_PX = 224
# 256 px at 20x is 128 µm by convention, and 124 µm on CAMELYON16's scanner. 224 px (112 µm) is another size.
TILE_SIZE_TOLERANCE = 0.05


def is_same_tile_size(one_um: float, other_um: float) -> bool:
    return math.isclose(one_um, other_um, rel_tol=TILE_SIZE_TOLERANCE)


@dataclass(frozen=True)
class FeatureOptions:
    encoder: str | None = None
    pooling: Pooling | None = None
    tile_um: float | None = None
    tile_px: int | None = None
    step_um: float | None = None  # from one tile to the next, where they overlap or leave gaps
    mpp: float | None = None

    def __post_init__(self) -> None:
        if self.mpp is not None:
            users_pixel_size(self.mpp)
        for option, value in {"`tile_um`": self.tile_um, "`step_um`": self.step_um}.items():
            if value is not None and not 0.01 <= value <= 10_000:
                raise MilscopeError(
                    ErrorCode.INVALID_INPUT, f"Give {option} in micrometres, from 0.01 to 10000."
                )
        if self.tile_px is not None and not 16 <= self.tile_px <= 2048:
            raise MilscopeError(ErrorCode.INVALID_INPUT, "Give `tile_px` in pixels, from 16 to 2048.")

    def check_left_to_model(self, *, for_patches: bool = False) -> None:
        """Refuse options that say how to embed slides, because the model decides that."""
        if self != FeatureOptions(mpp=self.mpp, tile_um=self.tile_um if for_patches else None):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                "The model says how to embed its slides. Leave out `encoder`, `pooling` and the tile sizes.",
            )
