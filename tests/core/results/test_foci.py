import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from milscope.geometry import Tiles
from milscope.results.foci import area_px2, find_foci
from tests.core.results.analyses import scattered_tiles

cells = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1)
tiles_on_a_lattice = cells.map(lambda cells: Tiles(np.array(cells) * (10, 7) + 3, 10, 7))


@given(scattered_tiles | tiles_on_a_lattice)
def test_overlapping_and_repeated_tiles_count_once(tiles):
    x, y = tiles.corners_px.T

    assert (
        area_px2(tiles) == shapely.union_all(shapely.box(x, y, x + tiles.width_px, y + tiles.height_px)).area
    )


@given(scattered_tiles | tiles_on_a_lattice)
def test_foci_are_the_sets_of_tiles_that_touch_largest_first(tiles):
    gaps_px = np.abs(tiles.corners_px[:, None] - tiles.corners_px)
    count, labels = connected_components((gaps_px <= (tiles.width_px, tiles.height_px)).all(axis=2))
    expected = sorted(
        (np.flatnonzero(labels == each).tolist() for each in range(count)), key=len, reverse=True
    )

    assert [focus.tolist() for focus in find_foci(tiles)] == expected
