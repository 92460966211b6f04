"""A user's outline of what to analyse and what to leave out."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from milscope.annotations.annotation import Polygon, to_geometry
from milscope.annotations.reading import read_annotations
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect, Tiles
from milscope.limits import MAX_OUTLINE_BYTES
from milscope.schemas.base import Schema

_CAMELYON_EXCLUSION = "_2"


class Outline(Schema):
    """Polygons in level-0 pixels."""

    include: list[Polygon]  # none means the whole slide
    exclude: list[Polygon]
    is_relative_to_bounds: bool = True

    @classmethod
    def parse(cls, content: str | bytes) -> Self:
        """Read QuPath's GeoJSON or CAMELYON's XML. A region that is not marked to be left out is included."""
        if len(content) > MAX_OUTLINE_BYTES:
            raise MilscopeError(
                ErrorCode.TOO_LARGE,
                f"The outline is over {MAX_OUTLINE_BYTES // 2**20} MiB. Export annotations only, not cells.",
            )
        annotations = read_annotations(content, "The outline")
        include, exclude = [], []
        for annotation in annotations:
            if annotation.label == _CAMELYON_EXCLUSION or annotation.is_left_out():
                exclude += annotation.polygons
            elif not annotation.is_detection:
                include += annotation.polygons
        if not (include or exclude):
            held = "only detections, such as cells or tiles" if annotations else "no polygon"
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"The outline holds {held}. Draw the regions as annotations, and export those.",
            )
        return cls(
            include=include, exclude=exclude, is_relative_to_bounds=annotations[0].is_relative_to_bounds
        )

    def keeps(self, tiles: Tiles, bounds: Rect) -> NDArray[np.bool_]:
        """Which tiles are to be analysed, judged by their centres. `bounds` are the slide's."""
        origin = (bounds.x, bounds.y) if self.is_relative_to_bounds else (0, 0)
        centres = tiles.corners_px - origin + (tiles.width_px / 2, tiles.height_px / 2)
        included = within(self.include, centres) if self.include else np.ones(len(tiles), bool)
        return included & ~within(self.exclude, centres)


def within(polygons: list[Polygon], points: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of the points lie in any of the polygons."""
    import shapely  # slow to import, and most slides have no outline

    shapes = np.array([to_geometry([polygon]) for polygon in polygons], object)
    _, hits = shapely.STRtree(np.asarray(shapely.points(points))).query(shapes, predicate="intersects")
    is_within = np.zeros(len(points), bool)
    is_within[hits] = True
    return is_within
