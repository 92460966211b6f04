import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from milscope.geometry import Rect, Tiles
from milscope.results.layers import find_layer
from milscope.results.overlay import render_overlay
from milscope.results.scales import ASSESSED_STOP, FLAW_STOPS, SCORE_STOPS, colorize
from milscope.schemas.assessment import Flaw
from tests.core.results.analyses import lattice, make_analysis, scattered_tiles, slide_info


def overlay(analysis, name, region, size_px):
    return np.asarray(render_overlay(analysis, find_layer(analysis.result, name), region, size_px))


@given(scattered_tiles, st.integers(-20, 90), st.integers(-20, 90), st.sampled_from([1, 3, 5]))
def test_each_pixel_shows_the_mean_of_the_tiles_over_its_centre(tiles, left, top, shrink):
    chances = np.random.default_rng(0).random(len(tiles))
    x, y = (start + (np.arange(size) + 0.5) * shrink for start, size in ((left, 24), (top, 16)))
    corners = tiles.corners_px[:, :, None, None]
    over = (corners[:, 0] < x) & (x < corners[:, 0] + tiles.width_px)
    over = over & (corners[:, 1] < y[:, None]) & (y[:, None] < corners[:, 1] + tiles.height_px)
    means = np.tensordot(chances, over, 1) / np.maximum(over.sum(axis=0), 1)
    expected = colorize(means, "linear", SCORE_STOPS) * over.any(axis=0)[..., None]

    drawn = overlay(
        make_analysis(tiles, chances), "prob_tumour", Rect(left, top, 24 * shrink, 16 * shrink), (24, 16)
    )

    assert np.abs(drawn.astype(int) - expected).max() <= 1


def test_the_best_tiles_of_a_normal_slide_stay_faint():
    analysis = make_analysis(lattice(4, 1), [0.001, 0.002, 0.003, 0.02])

    assert overlay(analysis, "prob_tumour", Rect(0, 0, 400, 100), (4, 1))[..., 3].max() < 10


def test_a_lone_tile_smaller_than_a_pixel_keeps_its_label():
    analysis = make_analysis(lattice(40, 40), np.arange(1600) == 45)

    drawn = overlay(analysis, "label", Rect(0, 0, 4000, 4000), (4, 4))

    assert np.argwhere(drawn[..., 3] > 200).tolist() == [[0, 0]]


def test_tiles_are_placed_from_the_origin_of_the_bounds():
    tiles = Tiles(np.array([[1100, 700]]), 100, 100)
    analysis = make_analysis(tiles, [1], slide=slide_info(Rect(1000, 500, 300, 300)))

    assert np.argwhere(overlay(analysis, "tiles", Rect(0, 0, 300, 300), (3, 3))[..., 3]).tolist() == [[2, 1]]


def test_unreadable_tiles_are_shown():
    analysis = make_analysis(lattice(1, 1), [0], unreadable_tiles=[(100, 0)])

    drawn = overlay(analysis, "tiles", Rect(0, 0, 200, 100), (2, 1))

    assert [tuple(pixel) for pixel in drawn[0, :, :3]] == [ASSESSED_STOP.rgb, FLAW_STOPS[Flaw.UNREADABLE].rgb]
