"""Chooses the tiles whose answers would teach a model most."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Candidates(NamedTuple):
    """One slide's tiles that could be reviewed, least sure first."""

    positions: NDArray[np.intp]  # among the slide's tiles
    margins: NDArray[np.floating]
    answered: int  # how many of the slide's tiles need no review any more


def candidates(
    probabilities: NDArray[np.floating], is_open: NDArray[np.bool_], answered: int, count: int
) -> Candidates:
    """The `count` open tiles with the least margin between their two likeliest classes (tiles, classes)."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    margins, positions = first - second, np.flatnonzero(is_open)
    positions = positions[np.argsort(margins[positions], kind="stable")[:count]]
    return Candidates(positions, margins[positions], answered)


def review_order(slides: Sequence[Candidates], count: int) -> list[tuple[int, int]]:
    """Return (slide, tile) pairs. The slides take turns, and one with answers has had that many turns."""
    turns = sorted(
        (slide.answered + rank, float(margin), index, int(position))
        for index, slide in enumerate(slides)
        for rank, (position, margin) in enumerate(zip(slide.positions, slide.margins, strict=True))
    )
    return [(index, position) for *_, index, position in turns[:count]]
