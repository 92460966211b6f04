"""Tiles like a chosen one, and the map of a slide's tiles, from the features that an analysis stored."""

import re
import shutil
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from milscope.client.api import Client
from milscope.results.tile_tables import read_tiles_csv
from milscope.storage.data_folder import DataFolder
from milscope.storage.scratch import holding_features
from tests.drawing import draw_tissue, write_svs
from tests.web.browsing import open_slide, serious_axe_findings, slide_link
from tests.web.slide_page import WHOLE_SLIDE, colours_at, drag_around, on_page

# The drawn slide's lesion, as its corners, and the centres of its twelve tiles.
LESION = ((320, 256), (576, 448))
IN_LESION = [(x, y) for y in range(288, 448, 64) for x in range(352, 576, 64)]
ELSEWHERE = [(x, 672) for x in range(352, 800, 64)]


@pytest.fixture
def features(service):
    with Client(service.url, service.token) as client:
        yield client.features


@pytest.fixture
def other(service, tmp_path):
    """Another slide, whose lesion lies elsewhere."""
    pixels = draw_tissue(lesion=(640, 512, 192, 128), seed=7)
    job = service.analyse(write_svs(tmp_path / "another case.svs", pixels))
    yield job
    service.http.delete(f"/slides/{job['slide_id']}")


def features_folder(service, job):
    return DataFolder(service.data_dir).features(job["result"]["provenance"]["slide_sha256"])


def test_a_tile_lights_its_like_and_leads_to_the_nearest_on_another_slide(page, service, job, other):
    open_slide(page, service, job, box=WHOLE_SLIDE)
    page.mouse.click(*on_page(page, *IN_LESION[5]))
    page.get_by_role("button", name="Tiles like this").click()

    expect(page.locator(".legend")).to_contain_text("Likeness to the chosen tile")
    expect(page.get_by_role("list", name="Nearest on this slide").get_by_role("button")).to_have_count(8)
    others_in_lesion = IN_LESION[:5] + IN_LESION[6:]
    assert colours_at(page, others_in_lesion)[:, 3].min() > colours_at(page, ELSEWHERE)[:, 3].max()
    nearest = page.get_by_role("list", name="Nearest on other slides").get_by_title("another case.svs").first
    expect(nearest).to_be_attached()
    assert serious_axe_findings(page) == []

    nearest.click()
    expect(page.get_by_role("heading", name="another case.svs")).to_be_visible()
    readout = page.get_by_role("region", name="Tile", exact=True)
    expect(readout).to_contain_text(re.compile("Tile at (640|704|768), (512|576)"))
    page.go_back()
    expect(page.locator(".legend")).to_contain_text("Likeness to the chosen tile")


def test_a_drawn_region_is_compared_as_a_whole_and_kept_in_the_link(page, service, job):
    open_slide(page, service, job, box=WHOLE_SLIDE)
    page.get_by_role("button", name="Find tiles like a region").click()
    drag_around(page, *(on_page(page, *corner) for corner in LESION))
    expect(page).to_have_url(re.compile("like="))

    page.reload()
    expect(page.get_by_role("region", name="Similar tiles")).to_contain_text("Tiles like this region12 tiles")
    page.get_by_role("button", name="Close the similar tiles").click()
    expect(page.get_by_role("heading", name="Strongest")).to_be_visible()


def test_a_deleted_slide_is_not_found_while_its_features_linger(service, job, other, features):
    def slides_found():
        return {match.slide_id for match in features.similar_tiles(job["id"], tile=0, limit=100).matches}

    assert other["slide_id"] in slides_found() - {job["slide_id"]}
    with holding_features(DataFolder(service.data_dir), [features_folder(service, other).name]):
        service.http.delete(f"/slides/{other['slide_id']}").raise_for_status()
        assert any(features_folder(service, other).iterdir())
        assert other["slide_id"] not in slides_found()


def test_the_client_asks_by_tile_or_by_region(service, job, features):
    (left, top), (right, bottom) = LESION
    by_region = features.likeness(
        job["id"], region=[(left, top), (right, top), (right, bottom), (left, bottom)]
    )
    by_tile = features.likeness(job["id"], tile=by_region.chosen[0], limit=5)

    assert len(by_region.chosen) == len(IN_LESION)
    assert {match.tile for match in by_tile.nearest} < set(by_region.chosen)
    assert len(features.map(job["id"]).x) == job["result"]["tile_count"]
    for query in ["", "tile=1&region=0,0,9,0,9,9", "region=0,0,9,9", "region=0,0,9,0,nan,9", "tile=99999"]:
        assert service.http.get(f"/jobs/{job['id']}/likeness?{query}").status_code == 422


def test_features_that_are_gone_are_said_to_be(page, service, other, console_errors):
    shutil.rmtree(features_folder(service, other))
    page.goto(slide_link(service, other, like="700,550", layer="likeness"))

    expect(page.get_by_role("alert")).to_contain_text("no longer stored. Analyse the slide again")
    page.keyboard.press("m")
    expect(page.locator(".placeholder")).to_contain_text("no longer stored. Analyse the slide again")
    console_errors.clear()


def test_lassoing_tissue_lights_its_points_and_lassoing_those_lights_the_tissue(page, service, job):
    page.goto(slide_link(service, job, view="map", box=WHOLE_SLIDE, layer="tiles"))
    plot = page.get_by_role("img", name="Tiles by their features")
    expect(plot).to_be_visible()
    expect(page.locator(".stage[aria-busy=true]")).to_have_count(0)

    page.keyboard.press("d")
    expect(page.get_by_role("button", name="Lasso tissue")).to_have_attribute("aria-pressed", "true")
    drag_around(page, *(on_page(page, *corner) for corner in LESION))
    expect(page.get_by_role("heading", name="12 tiles selected")).to_be_visible()
    assert serious_axe_findings(page) == []
    page.mouse.move(0, 0)
    red, green = np.asarray(Image.open(BytesIO(plot.screenshot()))).astype(int).transpose(2, 0, 1)[:2]
    lit_y, lit_x = np.nonzero(green - red > 75)  # the layer is green, and other points are dim
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", name="No tiles selected")).to_be_visible()

    left, top = (plot.bounding_box()[side] for side in "xy")
    drag_around(page, (left + lit_x.min(), top + lit_y.min()), (left + lit_x.max(), top + lit_y.max()))
    expect(page.get_by_role("heading", name="12 tiles selected")).to_be_visible()
    page.mouse.move(0, 0)
    assert colours_at(page, IN_LESION)[:, 3].max() == 0
    assert colours_at(page, ELSEWHERE)[:, 3].min() > 150


def test_the_map_is_coloured_by_the_branch_that_attends_most(page, service, job):
    tiles = service.http.get(f"/jobs/{job['id']}/tiles.csv").content
    attention = read_tiles_csv(tiles).filter(regex=r"attention_\d").to_numpy()
    led_by_second = np.sum((attention.argmax(axis=1) == 1) & (attention[:, 1] > 1 / len(attention)))
    page.goto(slide_link(service, job, view="map"))

    expect(page.locator(".legend")).to_contain_text("Branch that attends most")
    page.get_by_role("button", name="branch 2", exact=True).click()
    expect(page.get_by_role("heading", name=f"{led_by_second} tiles selected")).to_be_visible()
