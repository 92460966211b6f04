"""Chooses the tiles whose answers would teach a model most."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milscope.checked_tiles import sum_around
from milscope.geometry import Tiles


class Candidates(NamedTuple):
    """One slide's tiles that could be reviewed, the most useful first."""

    positions: NDArray[np.intp]  # among the slide's tiles
    doubts: NDArray[np.floating]
    answered: int  # how many of the slide's tiles need no review any more


def tile_doubts(tiles: Tiles, probabilities: NDArray[np.floating], slide_class: int) -> NDArray[np.floating]:
    """How unsure the model is of each tile, from its class probabilities (tiles, classes).

    Doubt counts for more where the neighbours look like the slide's class, since a lesion may go on there.
    """
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    own = probabilities[:, slide_class]
    neighbours = sum_around(tiles, np.ones(len(own))) - 1
    around = np.divide(sum_around(tiles, own) - own, neighbours, out=np.zeros(len(own)), where=neighbours > 0)
    return np.asarray(first * second * around)


def candidates(
    doubts: NDArray[np.floating], is_open: NDArray[np.bool_], answered: int, count: int
) -> Candidates:
    """The `count` open tiles with the most doubt."""
    positions = np.flatnonzero(is_open)
    positions = positions[np.argsort(-doubts[positions], kind="stable")[:count]]
    return Candidates(positions, doubts[positions], answered)


def review_order(slides: Sequence[Candidates], count: int) -> list[tuple[int, int]]:
    """Return (slide, tile) pairs. The slides take turns, and one with answers has had that many turns."""
    turns = sorted(
        (slide.answered + rank, -float(doubt), index, int(position))
        for index, slide in enumerate(slides)
        for rank, (position, doubt) in enumerate(zip(slide.positions, slide.doubts, strict=True))
    )
    return [(index, position) for *_, index, position in turns[:count]]
