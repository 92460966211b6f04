"""Tell stain from glass. Glass may be tinted or grey, so colours are measured against the slide's own.

A density is how much more a channel absorbs than the glass: 100 ln(glass / level), so 69 is half the light.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from milscope.tissue.overview import SQUARE_PX, Mask, Planes, pool

USUAL_GLASS = (243, 243, 243)
FLAT_LEVELS = 5  # the most that bare glass varies within a square
MIN_STAIN_DENSITY = 4
MIN_STAIN_COLOUR = 3  # between the densities of the most and the least absorbed channel


@dataclass(frozen=True)
class Squares:
    """Each channel's levels in each square of the overview."""

    brightest: Planes
    darkest: Planes
    mean: Planes
    contrast: NDArray[np.uint8]  # the widest gap between brightest and darkest

    @classmethod
    def of(cls, pixels: Planes) -> Self:
        brightest = np.stack([pool(np.maximum, plane, SQUARE_PX) for plane in pixels])
        darkest = np.stack([pool(np.minimum, plane, SQUARE_PX) for plane in pixels])
        sums = np.stack([pool(np.add, plane, SQUARE_PX, np.uint16) for plane in pixels])
        return cls(
            brightest, darkest, (sums // SQUARE_PX**2).astype(np.uint8), (brightest - darkest).max(axis=0)
        )

    def __getitem__(self, part: tuple[slice, slice]) -> Self:
        return type(self)(*(values[..., *part] for values in vars(self).values()))


class Glass:
    """The usual colour of what is flat, light and nearly neutral."""

    def __init__(self, squares: Squares) -> None:
        weakest, strongest = squares.mean.min(axis=0), squares.mean.max(axis=0)
        flat = (squares.contrast <= FLAT_LEVELS) & (weakest > 140) & (strongest - weakest < 45)
        scanned = flat & (weakest < 255)  # pure white is often what was never scanned
        colour = np.array(USUAL_GLASS)
        for candidates in (scanned, flat):
            if candidates.sum() > max(0.02 * flat.sum(), 0.002 * flat.size):
                sample = np.flatnonzero(candidates)[:: 1 + candidates.sum() // 10_000]
                colour = np.median(squares.mean.reshape(3, -1)[:, sample], axis=1)
                break
        densities = 100 * np.log((colour[:, None] + 0.5) / (np.arange(256) + 0.5))
        self._densities = densities.round().clip(0, 255).astype(np.uint8)

    def density(self, levels: Planes) -> Planes:
        return np.stack([table.take(plane) for table, plane in zip(self._densities, levels, strict=True)])


def is_dark_field(squares: Squares) -> bool:
    """Whether next to nothing lets white light through, and much is black."""
    lit = squares.mean.min(axis=0) > 110
    black = squares.darkest.max(axis=0) < 50
    return bool(black.mean() > 0.2 and lit.sum() < 0.02 * (~black).sum() + 1)


def is_stained(densities: Planes) -> Mask:
    """Stain has a colour. Dust, shadows, bubbles and most coverslip edges are grey."""
    most = densities.max(axis=0)
    colour = most - densities.min(axis=0)
    stained: Mask = (most >= MIN_STAIN_DENSITY) & (colour >= MIN_STAIN_COLOUR) & (colour > most // 6)
    return stained


def is_pink_or_purple(densities: NDArray[Any]) -> Mask:
    """The hues of haematoxylin and eosin, which absorb green the most."""
    red, green, blue = densities
    hued: Mask = (red < green - green // 10) & (blue < green - green // 4)
    return hued
