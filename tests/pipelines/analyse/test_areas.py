import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from milscope.geometry import Tiles
from milscope.results.foci import class_area
from milscope.schemas.slide import PixelSize

PIXEL = PixelSize(x_um=500, y_um=2000, source="file")  # 1 mm²


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=25))
def test_areas_equal_those_of_the_painted_tiles(corners):
    painted = np.zeros((40, 40), dtype=bool)
    for x, y in corners:
        painted[y : y + 3, x : x + 5] = True
    foci, _ = ndimage.label(painted, np.ones((3, 3)))
    area = class_area(Tiles(np.array(corners), 5, 3), PIXEL)
    assert area.area_mm2 == pytest.approx(painted.sum())
    assert area.largest_focus_mm2 == pytest.approx(np.bincount(foci[painted]).max())


def test_a_class_with_no_tile_has_no_area():
    assert class_area(Tiles(np.empty((0, 2), np.int64), 5, 3), PIXEL).area_mm2 == 0
