"""Finds the lesions on a map: marked tiles that lie together, and how strong they are as evidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from milscope.checked_tiles import sum_around
from milscope.geometry import Tiles
from milscope.results.foci import area_px2, find_foci

Chances = NDArray[np.float32]  # for each tile, that it is part of a lesion; 0 where it was not assessed
MARKED_FROM, FAINT_FROM = 0.5, 0.1
WEIGHED_FOR_EACH = 4  # candidates, for each focus that is wanted
MOST_TRIED_TILES = 200  # as single ones
# A map misses some of a lesion's tiles, so marks that are this many tiles apart still belong together.
REACH_TILES = 2


class Focus(NamedTuple):
    rows: NDArray[np.intp]  # of its tiles
    strength: float  # a sum of chances: how many tiles of lesion it is expected to hold


def lesion_chances(tile_outputs: Tensor, negative: int) -> Chances:
    """(tiles, classes) logits -> (tiles,)"""
    return (1 - tile_outputs.softmax(-1)[:, negative]).cpu().numpy()


def strongest_foci(tiles: Tiles, chances: Chances, most: int, fewest: int = 1) -> list[Focus]:
    """Return the foci of marked tiles, the strongest first.

    Where they are few, the likeliest single tiles that lie apart from them are weighed too.
    """
    marked, wanted = np.flatnonzero(chances > MARKED_FROM), WEIGHED_FOR_EACH * fewest
    reach_px = REACH_TILES * np.array([tiles.width_px, tiles.height_px])
    grown = replace(tiles[marked], width_px=reach_px[0], height_px=reach_px[1])
    groups = sorted((marked[focus] for focus in find_foci(grown)), key=lambda rows: -chances[rows].sum())
    taken = marked.tolist()
    unmarked = np.argsort(-chances, kind="stable")[len(marked) : np.count_nonzero(chances)]
    for row in unmarked[:MOST_TRIED_TILES]:
        if len(groups) >= wanted:
            break
        if (abs(tiles.corners_px[taken] - tiles.corners_px[row]) > reach_px).any(axis=1).all():
            groups.append(np.array([row]))
        taken.append(row)
    faint = np.flatnonzero(chances > FAINT_FROM)
    foci = [Focus(rows, _strength(tiles, chances, rows, faint)) for rows in groups[: max(most, wanted)]]
    return sorted(foci, key=lambda focus: -focus.strength)[:most]


def _strength(tiles: Tiles, chances: Chances, rows: NDArray[np.intp], faint: NDArray[np.intp]) -> float:
    """Count the faint tiles that touch the focus too: a small lesion across tiles marks each but little."""
    corners_px, side_px = tiles.corners_px, np.array([tiles.width_px, tiles.height_px])
    low, high = corners_px[rows].min(axis=0) - side_px, corners_px[rows].max(axis=0) + side_px
    near = np.union1d(rows, faint[((low <= corners_px[faint]) & (corners_px[faint] <= high)).all(axis=1)])
    counted = near[sum_around(tiles[near], np.isin(near, rows)) > 0]
    # By area, since other tools' tiles may overlap.
    return float(chances[counted].mean() * area_px2(tiles[counted]) / side_px.prod())
