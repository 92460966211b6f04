"""What is known of a slide once it has been opened."""

from typing import Literal

from milscope.geometry import Rect
from milscope.schemas.base import Schema


class PixelSize(Schema):
    """Micrometres per level-0 pixel, and whether that comes from the file or from the user."""

    x_um: float
    y_um: float
    source: Literal["file", "user"]


class SlideInfo(Schema):
    format: str
    bounds: Rect  # the scanned area: the tile lattice and every picture start at its origin
    pixel_size: PixelSize | None  # None if neither the user nor the file gives a plausible one
