"""How much tissue each class covers."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from milscope.geometry import Tiles
from milscope.schemas.result import ClassArea
from milscope.schemas.slide import PixelSize


def class_area(tiles: Tiles, pixel_size: PixelSize) -> ClassArea:
    """A focus is a set of tiles that touch, at a corner too. Overlaps count once."""
    if not len(tiles):
        return ClassArea(area_mm2=0, largest_focus_mm2=0)
    footprint_px = np.array([tiles.width_px, tiles.height_px])
    # Half a pixel to spare keeps rounding from parting neighbours, and joins none a pixel apart.
    pairs = KDTree(tiles.corners_px / (footprint_px + 0.5)).query_pairs(1, p=np.inf, output_type="ndarray")
    touching = coo_array((np.ones(len(pairs), dtype=bool), pairs.T), shape=(len(tiles), len(tiles)))
    _, focus_of_tile = connected_components(touching, directed=False)
    focus_px2 = np.bincount(focus_of_tile) * float(footprint_px.prod())

    gaps_px = np.abs(tiles.corners_px[pairs[:, 0]] - tiles.corners_px[pairs[:, 1]])
    for focus in np.unique(focus_of_tile[pairs[(gaps_px < footprint_px).all(axis=1), 0]]):
        focus_px2[focus] = _union_px2(tiles.corners_px[focus_of_tile == focus], footprint_px)
    focus_mm2 = focus_px2 * pixel_size.x_um * pixel_size.y_um / 1e6
    return ClassArea(area_mm2=focus_mm2.sum(), largest_focus_mm2=focus_mm2.max())


def _union_px2(corners_px: NDArray[np.int64], footprint_px: NDArray[np.int64]) -> float:
    return float(shapely.union_all(shapely.box(*corners_px.T, *(corners_px + footprint_px).T)).area)
