"""Finds the lesions on a map: marked tiles that lie together, and how strong they are as evidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from milscope.geometry import Tiles
from milscope.results.foci import area_px2, find_foci

Chances = NDArray[np.float32]  # for each tile, that it is part of a lesion; 0 where it was not assessed
MARKED_FROM = 0.5
# A map misses some of a lesion's tiles, so marks that are this many tiles apart still belong together.
REACH_TILES = 2


class Focus(NamedTuple):
    rows: NDArray[np.intp]  # of its tiles
    strength: float  # the sum of their chances: how many tiles of lesion it is expected to hold


def lesion_chances(tile_outputs: Tensor, negative: int) -> Chances:
    """(tiles, classes) logits -> (tiles,)"""
    return (1 - tile_outputs.softmax(-1)[:, negative]).cpu().numpy()


def strongest_foci(tiles: Tiles, chances: Chances, most: int, fewest: int = 1) -> list[Focus]:
    """Return the foci of marked tiles, the strongest first.

    If they are fewer than `fewest`, the likeliest single tiles that lie apart from them are added.
    """
    marked = np.flatnonzero(chances > MARKED_FROM)
    reach_px = REACH_TILES * np.array([tiles.width_px, tiles.height_px])
    grown = replace(tiles[marked], width_px=reach_px[0], height_px=reach_px[1])
    groups = sorted((marked[focus] for focus in find_foci(grown)), key=lambda rows: -chances[rows].sum())
    # By area, since other tools' tiles may overlap.
    tile_px2 = tiles.width_px * tiles.height_px
    foci = [
        Focus(rows, float(chances[rows].mean()) * area_px2(tiles[rows]) / tile_px2) for rows in groups[:most]
    ]
    foci.sort(key=lambda focus: -focus.strength)
    taken = marked.tolist()
    for row in np.argsort(-chances, kind="stable")[len(marked) : np.count_nonzero(chances)]:
        if len(foci) >= fewest:
            break
        if (abs(tiles.corners_px[taken] - tiles.corners_px[row]) > reach_px).any(axis=1).all():
            foci.append(Focus(np.array([row]), float(chances[row])))
        taken.append(row)
    return foci
