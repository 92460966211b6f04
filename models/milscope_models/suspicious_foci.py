"""Finds a focus of marked tiles that is too large for a negative call to stand."""

import math

import numpy as np
from numpy.typing import NDArray

from milscope.checked_tiles import cells_of, sum_around
from milscope.geometry import Tiles
from milscope.results.foci import find_foci
from milscope.schemas.model_card import NormalMarks

# A map misses some of a lesion's tiles, so marks this few rows and columns from one tile count together.
REACH_TILES = 2
CHANCE_PER_SLIDE = 0.02
# For a model that has no record of its normal slides.
ASSUMED_MARKS = NormalMarks(largest_focus_tiles=2, marked_share=0.02)


def largest_focus(marked: Tiles) -> int:
    """Return the most marked tiles that touch, or that lie in one square of 5 × 5 tiles."""
    if len(marked) < 2:
        return len(marked)
    cells = Tiles(np.unique(cells_of(marked), axis=0), 1, 1)
    return max(len(find_foci(cells)[0]), int(sum_around(cells, np.ones(len(cells)), REACH_TILES).max()))


def suspicious_focus(tiles: Tiles, is_marked: NDArray[np.bool_], normal: NormalMarks) -> int | None:
    """Return the size in tiles of a focus that neither normal slides nor chance explain."""
    marked_count, usual = int(is_marked.sum()), max(1, normal.largest_focus_tiles)
    if not tiles.has_positions or marked_count <= usual:
        return None
    size = largest_focus(tiles[is_marked])
    scattered_share = min((marked_count - size) / len(tiles), normal.marked_share)
    return size if size > max(usual, _gathered_by_chance(scattered_share, len(tiles))) else None


def _gathered_by_chance(share: float, tile_count: int) -> int:
    """The most marks that one square holds if they fall at random. It grows with the slide."""
    others = (2 * REACH_TILES + 1) ** 2 - 1
    squares_with_more = share * tile_count  # there is one around each mark
    for count in range(others + 1):
        if squares_with_more < CHANCE_PER_SLIDE:
            return count
        chance = math.comb(others, count) * share**count * (1 - share) ** (others - count)
        squares_with_more -= share * tile_count * chance
    return others + 1
