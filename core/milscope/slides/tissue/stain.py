"""Tell stain from glass. Glass may be tinted or grey, so colours are measured against the slide's own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from milscope.slides.tissue.grids import pool
from milscope.slides.tissue.overview import SQUARE_PX, Mask, Planes

USUAL_GLASS = (243, 243, 243)
FLAT_LEVELS = 5  # the most that bare glass varies within a square
# Optical densities, in hundredths of a natural logarithm.
MIN_STAIN_DENSITY = 4
MIN_STAIN_COLOUR = 3  # between the most and the least absorbed channel


@dataclass(frozen=True)
class Squares:
    """The brightest and the darkest level of each channel, in each square of the overview."""

    brightest: Planes
    darkest: Planes
    contrast: NDArray[np.uint8]  # the widest gap between those two

    @classmethod
    def of(cls, pixels: Planes) -> Self:
        brightest, darkest = (
            np.stack([pool(pick, plane, SQUARE_PX) for plane in pixels]) for pick in (np.maximum, np.minimum)
        )
        return cls(brightest, darkest, (brightest - darkest).max(axis=0))


def is_dark_field(squares: Squares) -> bool:
    """Whether next to nothing lets white light through, and much is black."""
    lit = squares.brightest.min(axis=0) > 110
    black = squares.darkest.max(axis=0) < 50
    return bool(lit.mean() < 0.002 and black.mean() > 0.2)


def glass_colour(squares: Squares) -> NDArray[np.uint8]:
    """The usual colour of what is flat, light and nearly neutral."""
    weakest, strongest = squares.brightest.min(axis=0), squares.brightest.max(axis=0)
    flat = (squares.contrast <= FLAT_LEVELS) & (weakest > 140) & (strongest - weakest < 45)
    scanned = flat & (squares.darkest.min(axis=0) < 255)  # pure white is often what was never scanned
    for candidates in (scanned, flat):
        if candidates.sum() > 0.02 * flat.sum() and candidates.mean() > 0.002:
            sample = squares.brightest[:, candidates][:, :: 1 + candidates.sum() // 10_000]
            return np.median(sample, axis=1).astype(np.uint8)
    return np.array(USUAL_GLASS, np.uint8)


def density(pixels: Planes, glass: NDArray[np.uint8]) -> Planes:
    """How much more each channel absorbs than the glass, up to 255."""
    tables = (
        (100 * np.log((glass[:, None] + 0.5) / (np.arange(256) + 0.5))).round().clip(0, 255).astype(np.uint8)
    )
    return np.stack([table.take(plane) for table, plane in zip(tables, pixels, strict=True)])


def is_stained(densities: Planes) -> Mask:
    """Stain has a colour. Dust, shadows, bubbles and the coverslip's edge are grey."""
    most = densities.max(axis=0)
    colour = most - densities.min(axis=0)
    stained: Mask = (most >= MIN_STAIN_DENSITY) & (colour >= MIN_STAIN_COLOUR) & (colour > most // 6)
    return stained
