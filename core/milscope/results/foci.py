"""Foci, which are sets of tiles that touch (at a corner too), and the area that they cover."""

import numpy as np
import shapely
from numpy.typing import NDArray

from milscope.geometry import Rect, Tiles, connected_roots
from milscope.schemas.result import ClassArea, Lesion
from milscope.schemas.slide import PixelSize


def find_foci(tiles: Tiles) -> list[NDArray[np.intp]]:
    """The indices of each focus's tiles, the focus with most tiles first."""
    if not len(tiles):
        return []
    runs, run_of_tile = _runs(tiles)
    focus_of_tile = connected_roots(len(runs), shapely.STRtree(runs).query(runs))[run_of_tile]
    order = np.argsort(focus_of_tile, kind="stable")
    foci = np.split(order, np.flatnonzero(np.diff(focus_of_tile[order])) + 1)
    return sorted(foci, key=lambda focus: (-len(focus), focus[0]))


def _runs(tiles: Tiles) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    """Join the tiles that touch along a row into boxes. Returns the boxes, and the index of each tile's."""
    order = np.lexsort(tiles.corners_px.T)
    x, y = tiles.corners_px[order].T
    is_first = np.append(True, (y[1:] != y[:-1]) | (x[1:] - x[:-1] > tiles.width_px))
    is_last = np.roll(is_first, -1)
    boxes = shapely.box(x[is_first], y[is_first], x[is_last] + tiles.width_px, y[is_last] + tiles.height_px)
    return boxes, (is_first.cumsum() - 1)[np.argsort(order)]


def outline_of(tiles: Tiles) -> shapely.Geometry:
    """The tiles' union, in which overlaps count once: a polygon, or several that meet at corners."""
    # Joining each row's runs first leaves the slow, general union far fewer shapes.
    return shapely.union_all(_runs(tiles)[0])


def area_px2(tiles: Tiles) -> float:
    """The area of the tiles' union. On one lattice it is a count: a speckled outline takes long to trace."""
    footprint_px = (tiles.width_px, tiles.height_px)
    if ((tiles.corners_px - tiles.corners_px[0]) % footprint_px).any():
        return float(shapely.area(outline_of(tiles)))
    x, y = tiles.corners_px.T
    return len(set(zip(x.tolist(), y.tolist(), strict=True))) * tiles.width_px * tiles.height_px


def class_area(tiles: Tiles, pixel_size: PixelSize) -> ClassArea:
    pixel_mm2 = pixel_size.x_um * pixel_size.y_um / 1e6
    foci_mm2 = [area_px2(tiles[focus]) * pixel_mm2 for focus in find_foci(tiles)]
    return ClassArea(area_mm2=sum(foci_mm2), largest_focus_mm2=max(foci_mm2, default=0))


def hull_of(tiles: Tiles) -> shapely.Geometry:
    """The tiles' convex hull."""
    return shapely.MultiPolygon(list(_runs(tiles)[0])).convex_hull


def length_um(tiles: Tiles, x_um: float, y_um: float) -> float:
    """The longest distance across the tiles, whose pixels have this size."""
    corners_um = shapely.get_coordinates(hull_of(tiles)) * (x_um, y_um)
    return float(np.linalg.norm(corners_um[:, None] - corners_um, axis=2).max())


def measure_lesion(tiles: Tiles, pixel_size: PixelSize, label: str, probability: float) -> Lesion:
    (x, y), (last_x, last_y) = tiles.corners_px.min(axis=0).tolist(), tiles.corners_px.max(axis=0).tolist()
    return Lesion(
        label=label,
        length_mm=length_um(tiles, pixel_size.x_um, pixel_size.y_um) / 1000,
        area_mm2=area_px2(tiles) * pixel_size.x_um * pixel_size.y_um / 1e6,
        probability=probability,
        box=Rect(x, y, last_x - x + tiles.width_px, last_y - y + tiles.height_px),
    )
