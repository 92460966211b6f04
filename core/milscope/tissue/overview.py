"""A small picture of the tile lattice, in which tissue is sought.

It has about 8 µm to a pixel, so that single cells still show. Its pixels are grouped in squares of 4 x 4,
and a whole number of squares makes a tile.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from milscope.geometry import Lattice, connected_roots
from milscope.progress import ReportProgress
from milscope.slides.damage import corrupt_slide
from milscope.slides.resampling import Box, Resampler
from milscope.slides.slide import Slide

Mask = NDArray[np.bool_]
Planes = NDArray[np.uint8]  # (3, height, width): red, green and blue
SQUARE_PX = 4
SQUARE_UM = 32.0
MAX_PIXELS = 40 * 10**6  # a whole 25 x 75 mm slide; a larger one is looked at more coarsely
BLOCK_PX = 960
MAX_UNREADABLE_AREA = 0.5


@dataclass(frozen=True)
class Overview:
    lattice: Lattice
    tile_um: float
    squares_per_tile: int  # along a side
    pixels: Planes
    damaged: Mask  # by tile: no level can be read there

    @property
    def square_um(self) -> float:
        return self.tile_um / self.squares_per_tile

    @property
    def within_bounds(self) -> tuple[slice, slice]:
        """The rows and columns of the squares that do not overhang the slide."""
        lattice, side = self.lattice, self.squares_per_tile
        bounds = lattice.bounds
        return slice(side * bounds.height // lattice.height_px), slice(
            side * bounds.width // lattice.width_px
        )

    def square_box(self, row: int, column: int) -> Box:
        return self.lattice.box(
            *(edge / self.squares_per_tile for edge in (column, row, column + 1, row + 1))
        )


def read_overview(slide: Slide, lattice: Lattice, tile_um: float, report: ReportProgress) -> Overview:
    affordable = math.isqrt(MAX_PIXELS // (lattice.rows * lattice.columns)) // SQUARE_PX
    squares = max(1, min(round(tile_um / SQUARE_UM), affordable))
    tile_px = squares * SQUARE_PX
    pixels = np.empty((3, lattice.rows * tile_px, lattice.columns * tile_px), np.uint8)
    resampler = Resampler(slide)
    blocks = _blocks(slide, lattice, tile_px)
    for done, (left, top, right, bottom) in enumerate(blocks):
        report("tissue", done, len(blocks))
        box = lattice.box(left / tile_px, top / tile_px, right / tile_px, bottom / tile_px)
        pixels[:, top:bottom, left:right] = np.asarray(
            resampler.read(box, (right - left, bottom - top))
        ).transpose(2, 0, 1)
        if (
            _area(resampler.damaged)
            > MAX_UNREADABLE_AREA * slide.info.bounds.width * slide.info.bounds.height
        ):
            raise corrupt_slide("most of it cannot be read")
    damaged = np.zeros((lattice.rows, lattice.columns), bool)
    for box in resampler.damaged:
        damaged[lattice.touching(*box)] = True
    return Overview(lattice, tile_um, squares, pixels, damaged)


def _area(boxes: set[Box]) -> float:
    return sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)


def _blocks(slide: Slide, lattice: Lattice, tile_px: int) -> list[tuple[int, int, int, int]]:
    """Parts of the overview that are quick to read, so that progress shows on a slide with no pyramid."""
    width, height = lattice.columns * tile_px, lattice.rows * tile_px
    scale = lattice.width_px / tile_px, lattice.height_px / tile_px
    level = slide.best_level(*scale)
    across = down = max(SQUARE_PX, min(BLOCK_PX, round(8 * BLOCK_PX * level.downsample_x / scale[0])))
    if level.chunk_width >= level.width:  # strips
        across, down = width, max(1, across * down // width)
    return [
        (left, top, min(left + across, width), min(top + down, height))
        for top in range(0, height, down)
        for left in range(0, width, across)
    ]


# Blocks and neighbourhoods of a two-dimensional array. scipy has them, but is slow to import.


def pool(combine: np.ufunc, values: NDArray[Any], side: int, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Combine each block of `side` x `side` values into one."""
    rows = _combined(combine, [values[start::side] for start in range(side)], dtype)
    return _combined(combine, [rows[:, start::side] for start in range(side)], dtype)


def around(combine: np.ufunc, values: NDArray[Any], down: int = 1, across: int = 1) -> NDArray[Any]:
    """Combine each value with those up to so many rows and columns away. Beyond the edge are zeros."""
    height, width = values.shape
    padded = np.pad(values, ((down, down), (across, across)))
    rows = _combined(combine, [padded[start : start + height] for start in range(2 * down + 1)])
    return _combined(combine, [rows[:, start : start + width] for start in range(2 * across + 1)])


def _combined(combine: np.ufunc, parts: list[NDArray[Any]], dtype: DTypeLike | None = None) -> NDArray[Any]:
    whole = np.array(parts[0], dtype)
    for part in parts[1:]:
        combine(whole, part, out=whole)
    return whole


def pieces_of(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Give one number to the cells of each piece whose sides touch, and 0 to the cells outside the mask."""
    starts_run = mask & ~np.pad(mask, ((0, 0), (1, 0)))[:, :-1]
    runs: NDArray[np.intp] = starts_run.cumsum().reshape(mask.shape) * mask
    meets = mask[1:] & mask[:-1] & (starts_run[1:] | starts_run[:-1])
    return connected_roots(runs.max() + 1, np.stack([runs[1:][meets], runs[:-1][meets]]))[runs]
