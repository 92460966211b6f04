"""Which tiles hold tissue."""

from dataclasses import dataclass

import numpy as np

from milscope.slides.formats.channels import not_brightfield
from milscope.slides.slide import Slide
from milscope.slides.tissue.grids import around, pool
from milscope.slides.tissue.overview import SQUARE_PX, Mask, Overview
from milscope.slides.tissue.stain import Squares, density, glass_colour, is_dark_field, is_stained


@dataclass(frozen=True)
class Tissue:
    tiles: Mask
    under_ink: Mask


def find_tissue(slide: Slide, overview: Overview) -> Tissue:
    squares = Squares.of(overview.pixels)
    if is_dark_field(squares):
        raise not_brightfield("is dark where glass would be bright")
    glass = glass_colour(squares)
    stained = is_stained(density(overview.pixels, glass))
    side = overview.squares_per_tile * SQUARE_PX
    tiles = pool(np.add, stained.astype(np.uint16), side) > 0.3 * side**2
    return Tissue(tiles, np.zeros_like(tiles))
