"""What the overlay really puts on the screen."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.drawing import blurred, draw_tissue, write_svs
from tests.web.browsing import open_slide, overlay_pixels, to_screen

# Neither side is a multiple of the analysis's tile, the file's or the pyramid's.
WIDTH, HEIGHT, MPP, TILE_PX = 5003, 3701, 0.9, 71
RIGHT, BOTTOM = WIDTH // TILE_PX * TILE_PX, (HEIGHT // TILE_PX - 1) * TILE_PX
LEFT, TOP = RIGHT - 14 * TILE_PX, BOTTOM - 12 * TILE_PX
WHOLE_DRAWN_SLIDE = (0, 0, 1200, 1000)


@pytest.fixture(scope="module")
def corner_job(service, tmp_path_factory):
    """A slide whose only tissue is a block of whole tiles in its far corner."""
    pixels = draw_tissue(WIDTH, HEIGHT, tissue=(LEFT, TOP, RIGHT - LEFT, BOTTOM - TOP))
    inside = pixels[TOP + 16 : BOTTOM - 16, LEFT + 16 : RIGHT - 16].copy()
    pixels[TOP:BOTTOM, LEFT:RIGHT] = inside.mean(axis=(0, 1))  # a plain rim gives a clean edge
    pixels[TOP + 16 : BOTTOM - 16, LEFT + 16 : RIGHT - 16] = inside
    job = service.analyse(write_svs(tmp_path_factory.mktemp("corner") / "corner.svs", pixels, MPP))
    assert job["result"]["tile_count"] == 14 * 12
    return job


def screenshot(page, *, hidden):
    """The stage's brightness as the user would see it, with its controls and `hidden` left out."""
    hide = page.locator(f".floating, .navigator, {hidden}")
    hide.evaluate_all("(all) => all.forEach((element) => element.style.visibility = 'hidden')")
    picture = page.locator(".stage").screenshot()
    hide.evaluate_all("(all) => all.forEach((element) => element.style.visibility = '')")
    return np.asarray(Image.open(BytesIO(picture)).convert("L"), dtype=float)


def far_corner(picture, near):
    """To a fraction of a pixel, the bottom right corner of the dark block that ends near a point."""
    x, y = map(round, near)
    across = picture[y - 100 : y - 10, x - 4 : x + 4].mean(axis=0)
    down = picture[y - 4 : y + 4, x - 100 : x - 10].mean(axis=1)
    assert min(across[-1] - across[0], down[-1] - down[0]) > 20
    darkness = [(profile[-1] - profile) / (profile[-1] - profile[0]) for profile in (across, down)]
    return np.array([x, y]) - 4 + np.sum(darkness, axis=1)


@pytest.mark.parametrize(
    "box",
    [(0, 0, WIDTH, HEIGHT), (3700, 2600, 1400, 1150), (RIGHT - 150, BOTTOM - 140, 200, 180)],
    ids=["whole slide", "middle zoom", "deep zoom"],
)
def test_the_overlay_lies_within_a_pixel_of_its_tiles_with_no_seams(page, service, corner_job, box):
    open_slide(page, service, corner_job, layer="tiles", opacity=1, box=",".join(map(str, box)))
    tissue = screenshot(page, hidden=".overlay")
    overlay = screenshot(page, hidden=".openseadragon-canvas canvas:not(.overlay)")

    expected = to_screen(page, box, RIGHT, BOTTOM)
    assert np.abs(far_corner(overlay, expected) - far_corner(tissue, expected)).max() <= 1
    assert np.abs(far_corner(overlay, expected) - expected).max() <= 1
    left, top = (max(round(edge), 0) + 3 for edge in to_screen(page, box, LEFT, TOP))
    assert np.ptp(overlay[top : round(expected[1]) - 1, left : round(expected[0]) - 1]) == 0


def open_with_tiles(page, service, job, corners, values, *, size=(200, 200), **view):
    """Show made-up tiles on the drawn slide, and return a function from a point to its colour."""

    def columns(points):
        return {"x": [x for x, _ in points], "y": [y for _, y in points]}

    tiles = {"count": len(corners), "width": size[0], "height": size[1], **columns(corners)}
    tiles |= {"values": {"prob_tumour": values}, "strongest": {"prob_tumour": [0]}, "not_assessed": {}}
    page.route("**/tiles.json", lambda route: route.fulfill(json=tiles))
    page.route("**/region.jpg?*", lambda route: route.fulfill())  # a tile may lie off the slide
    open_slide(page, service, job, opacity=1, box=",".join(map(str, WHOLE_DRAWN_SLIDE)), **view)
    pixels = overlay_pixels(page)
    return lambda x, y: pixels[tuple(map(int, to_screen(page, WHOLE_DRAWN_SLIDE, x, y)))[::-1]].tolist()


@pytest.fixture(scope="module")
def colour_of(service, job):
    """The service's colour for each probability that its scale has a stop for."""
    [layer, *_] = service.http.get(f"/jobs/{job['id']}/layers").json()
    return {
        stop["value"]: pytest.approx([*bytes.fromhex(stop["color"][1:]), 255 * stop["alpha"]], abs=2)
        for stop in layer["stops"]
    }


@pytest.mark.parametrize("far_tile", [(700, 700), (70_001, 70_001)], ids=["one lattice", "several"])
def test_overlapping_tiles_are_averaged(page, service, job, colour_of, far_tile):
    colour_at = open_with_tiles(page, service, job, [(100, 100), (200, 100), far_tile], [1, 0.5, 0])
    assert colour_at(195, 200) == colour_of[1]
    assert colour_at(205, 200) == colour_of[0.75]
    assert colour_at(395, 200) == colour_of[0.5]
    assert colour_at(405, 200)[3] == 0


def test_tiles_of_pixels_that_are_not_square_keep_their_shape(page, service, job, colour_of):
    colour_at = open_with_tiles(page, service, job, [(100, 100), (300, 400)], [1, 1], size=(200, 300))
    assert colour_at(495, 695) == colour_of[1]
    assert colour_at(505, 695)[3] == colour_at(495, 705)[3] == 0


def test_the_threshold_hides_only_the_tiles_below_it(page, service, job, colour_of):
    corners = [(100, 100), (300, 100)]
    colour_at = open_with_tiles(page, service, job, corners, [0.7499, 0.75], min_probability=0.75)
    assert colour_at(200, 200)[3] == 0
    assert colour_at(400, 200) == colour_of[0.75]


def test_a_smooth_map_blends_between_tile_centres(page, service, job):
    colour_at = open_with_tiles(page, service, job, [(100, 100), (300, 100)], [1, 0], style="smooth")
    assert [colour_at(x, 200)[3] for x in (200, 300, 400)] == pytest.approx([255, 128, 0], abs=20)


def test_blurred_tissue_is_striped_named_and_no_finding(page, service, tmp_path):
    pixels = draw_tissue(lesion=(320, 256, 256, 192))
    pixels[256:448, 320:576] = blurred(pixels, 6)[256:448, 320:576]
    job = service.analyse(write_svs(tmp_path / "blurred.svs", pixels))
    open_slide(page, service, job, opacity=1, min_probability=1, box=",".join(map(str, WHOLE_DRAWN_SLIDE)))

    x, y = map(int, to_screen(page, WHOLE_DRAWN_SLIDE, 420, 340))
    marks = overlay_pixels(page)[y, x : x + 16]
    assert (marks[:, 3] == 255).all()
    assert np.ptp(marks[:, 0]) > 40
    expect(page.locator(".flaw-legend")).to_contain_text("out of focus")
    expect(page.get_by_role("row", name="out of focus")).to_contain_text("0.049")
    stage = page.locator(".stage").bounding_box()
    page.mouse.move(stage["x"] + x, stage["y"] + y)
    expect(page.get_by_label("Tile", exact=True)).to_contain_text("Not assessed: out of focus")


def test_holding_h_shows_the_bare_tissue(page, service, job):
    open_slide(page, service, job)
    page.keyboard.down("h")
    assert not overlay_pixels(page).any()
    page.keyboard.up("h")
    assert overlay_pixels(page).any()
