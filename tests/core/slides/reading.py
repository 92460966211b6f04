"""The one section that these tests write in many forms, and ways to read it back."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from PIL import Image

from milscope.errors import MilscopeError
from milscope.slides.opening import open_slide
from milscope.slides.tile_reader import TileReader
from milscope.tissue.tiling import plan_tiles
from tests.drawing import draw_tissue

TILE = 96  # micrometres and pixels


def block(left, top, right, bottom):
    """The (column, row) of each tile in a range."""
    return {(column, row) for column in range(left, right) for row in range(top, bottom)}


SECTION_TILES = block(2, 2, 10, 8)


@cache
def _section():
    return draw_tissue(1200, 1000, tissue=(2 * TILE, 2 * TILE, 8 * TILE, 6 * TILE))


def section():
    return _section().copy()


def places(slide, tiles):
    steps = (tiles.corners_px - (slide.info.bounds.x, slide.info.bounds.y)) / (
        tiles.width_px,
        tiles.height_px,
    )
    return [tuple(place) for place in steps.tolist()]


def tissue_of(path, mpp=None, outline=None):
    with open_slide(path, mpp) as slide:
        plan = plan_tiles(slide, TILE, TILE)
        return set(places(slide, (plan.within(outline, slide.info.bounds) if outline else plan).tiles))


def tiles_of(path, mpp=None):
    """Each tile's pixels, or None, by (column, row)."""
    with open_slide(path, mpp) as slide:
        tiles = plan_tiles(slide, TILE, TILE).tiles
        reader = TileReader(slide, tiles, TILE)
        return {place: reader.read(index) for index, place in enumerate(places(slide, tiles))}


def assert_holds_the_section(path, mpp=None):
    tiles = tiles_of(path, mpp)
    assert set(tiles) == SECTION_TILES
    for (column, row), pixels in tiles.items():
        x, y = int(column) * TILE, int(row) * TILE
        resized = np.asarray(Image.fromarray(pixels).resize((TILE, TILE)), int)
        assert abs(resized - _section()[y : y + TILE, x : x + TILE]).mean() < 6


def decoding_revision(path):
    with open_slide(path) as slide:
        return slide.decoding_revision


@contextmanager
def refused(code, words=None):
    with pytest.raises(MilscopeError, match=words) as raised:
        yield
    assert raised.value.code == code
