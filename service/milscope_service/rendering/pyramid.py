"""Deep Zoom's geometry: level 0 is one pixel, and each level doubles the last, up to full size."""

from dataclasses import dataclass

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect

TILE_PX = 510
OVERLAP_PX = 1  # lets a viewer hide seams without stretching tiles


@dataclass(frozen=True)
class TileAddress:
    level: int
    column: int
    row: int


def describe(bounds: Rect, tile_format: str) -> bytes:
    """The .dzi file."""
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<Image xmlns="http://schemas.microsoft.com/deepzoom/2008" Format="{tile_format}" '
        f'Overlap="{OVERLAP_PX}" TileSize="{TILE_PX}">'
        f'<Size Width="{bounds.width}" Height="{bounds.height}"/></Image>\n'
    ).encode()


def locate(bounds: Rect, address: TileAddress) -> tuple[Rect, tuple[int, int]]:
    """The region that a tile shows, counted from the origin of the bounds, and the tile's size.

    Every tile has its level's exact scale, so the last pixel of a row may reach past the bounds.
    """
    halvings = (max(bounds.width, bounds.height) - 1).bit_length() - address.level
    x, width = _span(address.column, bounds.width, halvings)
    y, height = _span(address.row, bounds.height, halvings)
    return Rect(*(length << halvings for length in (x, y, width, height))), (width, height)


def _span(index: int, full_px: int, halvings: int) -> tuple[int, int]:
    """Where a tile starts along one axis of its level, and its length."""
    level_px = ((full_px - 1) >> halvings) + 1 if halvings >= 0 else 0
    if index * TILE_PX >= level_px:
        raise MilscopeError(
            ErrorCode.NOT_FOUND, "The pyramid has no such tile. Its .dzi file gives its size."
        )
    start = max(0, index * TILE_PX - OVERLAP_PX)
    return start, min(level_px, (index + 1) * TILE_PX + OVERLAP_PX) - start
