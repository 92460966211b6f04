"""What is known of a slide once it has been opened."""

from typing import Literal

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect
from milscope.schemas.base import Schema

FINEST_UM, COARSEST_UM = 0.02, 100.0


class PixelSize(Schema):
    """Micrometres per level-0 pixel, and whether that comes from the file or from the user."""

    x_um: float
    y_um: float
    source: Literal["file", "user"]


class SlideInfo(Schema):
    format: str
    bounds: Rect  # the scanned area: the tile lattice and every picture start at its origin
    pixel_size: PixelSize | None  # None if neither the user nor the file gives a plausible one


def users_pixel_size(mpp: float) -> PixelSize:
    if not FINEST_UM <= mpp <= COARSEST_UM:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"An mpp of {mpp:g} is no slide's. Give micrometres per pixel, from {FINEST_UM:g} to "
            f"{COARSEST_UM:g}: about 0.25 for a 40x scan and 0.5 for 20x.",
        )
    return PixelSize(x_um=mpp, y_um=mpp, source="user")
