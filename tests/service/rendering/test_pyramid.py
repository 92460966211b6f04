from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openslide.deepzoom import DeepZoomGenerator

from milscope.errors import MilscopeError
from milscope.geometry import Rect
from milscope_service.rendering.pyramid import OVERLAP_PX, TILE_PX, TileAddress, locate

sides = st.integers(1, 300_000) | st.sampled_from([TILE_PX, TILE_PX + 1, 1024, 1025, 4 * TILE_PX])


def openslides_pyramid(width, height):
    slide = SimpleNamespace(
        level_dimensions=[(width, height)],
        level_downsamples=[1],
        properties={},
        get_best_level_for_downsample=lambda _: 0,
    )
    return DeepZoomGenerator(slide, TILE_PX, OVERLAP_PX)


@given(sides, sides, st.data())
def test_tiles_lie_where_openslides_generator_puts_them(width, height, data):
    reference = openslides_pyramid(width, height)
    level = data.draw(st.integers(0, reference.level_count - 1))
    columns, rows = reference.level_tiles[level]
    scale = 2 ** (reference.level_count - 1 - level)

    for place in ((0, 0), (columns // 2, rows // 2), (columns - 1, rows - 1)):
        region, size_px = locate(Rect(7, 9, width, height), TileAddress(level, *place))

        assert size_px == reference.get_tile_dimensions(level, place)
        assert (region.x, region.y) == reference.get_tile_coordinates(level, place)[0]
        assert (region.width, region.height) == (size_px[0] * scale, size_px[1] * scale)
    for beyond in ((level, columns, 0), (level, 0, rows), (reference.level_count, 0, 0)):
        with pytest.raises(MilscopeError, match="not_found"):
            locate(Rect(7, 9, width, height), TileAddress(*beyond))
