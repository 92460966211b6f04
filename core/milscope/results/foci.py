"""Foci, which are sets of tiles that touch (at a corner too), and the area that they cover."""

import numpy as np
import shapely
from numpy.typing import NDArray

from milscope.geometry import Tiles
from milscope.schemas.result import ClassArea
from milscope.schemas.slide import PixelSize


def find_foci(tiles: Tiles) -> list[NDArray[np.intp]]:
    """The indices of each focus's tiles, the focus with most tiles first."""
    if not len(tiles):
        return []
    # Here, because the gateway imports this module only to name the exports that use it.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # Half a pixel to spare keeps rounding from parting neighbours, and joins none a pixel apart.
    reach_px = np.array([tiles.width_px, tiles.height_px]) + 0.5
    pairs = KDTree(tiles.corners_px / reach_px).query_pairs(1, p=np.inf, output_type="ndarray")
    touching = coo_array((np.ones(len(pairs), dtype=bool), pairs.T), shape=(len(tiles), len(tiles)))
    _, focus_of_tile = connected_components(touching, directed=False)
    foci = np.split(np.argsort(focus_of_tile, kind="stable"), np.bincount(focus_of_tile).cumsum()[:-1])
    return sorted(foci, key=len, reverse=True)


def outline_of(tiles: Tiles) -> shapely.Geometry:
    """The tiles' union, in which overlaps count once: a polygon, or several that meet at corners."""
    # Joining each row's runs first leaves the slow, general union far fewer shapes.
    x, y = tiles.corners_px[np.lexsort(tiles.corners_px.T)].T
    starts = np.flatnonzero((y[1:] != y[:-1]) | (x[1:] - x[:-1] > tiles.width_px)) + 1
    first, last = np.append(0, starts), np.append(starts - 1, -1)
    return shapely.union_all(
        shapely.box(x[first], y[first], x[last] + tiles.width_px, y[last] + tiles.height_px)
    )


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
