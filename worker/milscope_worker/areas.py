"""How much tissue each class covers."""

from milscope.foci import area_px2, find_foci
from milscope.geometry import Tiles
from milscope.schemas.result import ClassArea
from milscope.schemas.slide import PixelSize


def class_area(tiles: Tiles, pixel_size: PixelSize) -> ClassArea:
    pixel_mm2 = pixel_size.x_um * pixel_size.y_um / 1e6
    foci_mm2 = [area_px2(tiles[focus]) * pixel_mm2 for focus in find_foci(tiles)]
    return ClassArea(area_mm2=sum(foci_mm2), largest_focus_mm2=max(foci_mm2, default=0))
