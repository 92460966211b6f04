"""The numbers on the slide's page, for each kind of model."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from milscope.results.analysis import Analysis
from milscope.results.tile_map import class_maps
from milscope.schemas.base import Notice
from tests.core.results.analyses import LEFT_OPEN, lesion
from tests.drawing import blurred, draw_tissue, write_svs
from tests.web.browsing import open_slide, overlay_pixels, serious_axe_findings, slide_link, to_screen


@pytest.fixture(scope="module")
def tiles(service, job):
    return list(csv.DictReader(service.http.get(f"/jobs/{job['id']}/tiles.csv").text.splitlines()))


def tile_heading(tile):
    return f"Tile at {tile['x']}, {tile['y']}"


def test_the_pointer_shows_the_numbers_of_the_tile_under_it(page, service, job, tiles):
    box, tile = (0, 0, 1200, 1000), tiles[len(tiles) // 2]
    open_slide(page, service, job, box=",".join(map(str, box)))
    x, y = to_screen(page, box, int(tile["x"]) + 5, int(tile["y"]) + 59)
    page.locator(".stage").hover(position={"x": x, "y": y})
    readout = page.get_by_role("region", name="Tile", exact=True)
    expect(readout).to_contain_text(tile_heading(tile))
    shown = float(re.search(r"tumour([\d.]+)%", readout.text_content())[1])
    assert shown == pytest.approx(100 * float(tile["prob_tumour"]), abs=0.06)


def test_the_keyboard_steps_through_the_strongest_tiles(page, service, job, tiles):
    ranked = sorted(tiles, key=lambda tile: -float(tile["attention_1"]))
    open_slide(page, service, job, layer="attention_1")
    for key, rank in [("n", 0), ("n", 1), ("p", 0)]:
        page.keyboard.press(key)
        expect(page.get_by_role("region", name="Tile", exact=True)).to_contain_text(
            tile_heading(ranked[rank])
        )
    expect(page).to_have_url(re.compile("box="))


def test_f_steps_through_the_lesions_and_then_the_suspect_places(page, service, slide_file):
    job = service.analyse(slide_file)
    [stored] = service.data_dir.glob(f"results/{job['slide_id']}/**/result.json")
    analysis, doubt = Analysis.load(stored.parent), Notice(code="depends_on_site", message="Sites matter.")
    is_marked = np.array([at in ([320, 256], [448, 256]) for at in analysis.tiles.corners_px.tolist()])
    maps = class_maps(np.column_stack([~is_marked, is_marked]) * 1.0, "probability", ["normal", "tumour"])
    lesions = [lesion(320, 256, 0.99, 2.5, 192, category="macrometastasis"), lesion(640, 512, 0.12, 0.1)]
    result = analysis.result.model_copy(
        update={"lesions": lesions, "cannot_rule_out": LEFT_OPEN, "warnings": [doubt]}
    )
    card = analysis.card.model_copy(update={"doubts": [doubt]})
    replace(analysis, result=result, card=card, maps=maps).save(stored.parent)

    open_slide(page, service, job)
    expect(page.get_by_role("region", name="Lesions")).to_contain_text(
        "1 lesionF to step2.50 mm · tumour0.25 mm² · probability 99.0%Estimated: macrometastasis"
        "Most suspect places, which are not findings12.0%"
    )
    assert serious_axe_findings(page) == []
    for corners in ("320,256,512,356", "640,512,740,612", "320,256,512,356"):
        page.keyboard.press("f")
        expect(page).to_have_url(re.compile(f"region={corners}"))
    page.keyboard.press("s")
    expect(page.get_by_role("region", name="Similar tiles")).to_contain_text("this region2 tiles")
    page.get_by_role("button", name="Model card").click()
    expect(page.get_by_role("dialog")).to_contain_text(doubt.message)
    page.get_by_role("button", name="Close", exact=True).click()
    for view in ("Slide", "Branches", "Map", "Compare"):
        page.get_by_role("radio", name=view, exact=True).check()
        expect(page.get_by_text(LEFT_OPEN)).to_be_attached()
        expect(page.get_by_text(re.compile("Sites matter|Depends on site"))).to_be_attached()


def test_the_scale_bar_is_as_long_as_it_says(page, service, job):
    open_slide(page, service, job)
    page.get_by_label("Magnification").select_option("20")  # 0.5 µm to a screen pixel
    expect(page.locator(".scale-bar")).to_have_text("50 µm")
    assert page.locator(".scale-bar span").bounding_box()["width"] == pytest.approx(100, abs=0.5)


def test_the_branches_move_in_step(page, service, job):
    open_slide(page, service, job, view="branches")
    before = overlay_pixels(page, 0)[..., 3] > 0
    page.locator(".stage").nth(2).dblclick(position={"x": 120, "y": 60})
    expect(page).to_have_url(re.compile("box="))
    covered = [overlay_pixels(page, stage)[..., 3] > 0 for stage in range(4)]
    assert (covered[0] != before).mean() > 0.1
    assert all(np.mean(other == covered[0]) > 0.99 for other in covered)


def test_a_blurred_slide_gets_no_call_for_its_blur_and_no_figure(page, service, tmp_path):
    job = service.analyse(
        write_svs(tmp_path / "blurred.svs", blurred(draw_tissue(400, 400), 8)), model="wary"
    )
    assert service.http.get(f"/jobs/{job['id']}/result.json").json()["probabilities"] == {}
    page.goto(f"{service.url}/#/?search=blurred")
    expect(page.locator("tbody .warning-tag")).to_have_text(["Tissue not assessed"])
    page.goto(slide_link(service, job))
    expect(page.get_by_text("No tile was assessed.")).to_be_attached()
    reason = job["result"]["no_call"]["message"].removeprefix("No call: ")
    for stages in (1, 4):  # the slide, and then the branches
        expect(page.locator(".stage")).to_have_count(stages)
        expect(page.get_by_text("No call", exact=True)).to_be_in_viewport()
        expect(page.get_by_text(reason)).to_be_in_viewport()
        expect(page.get_by_text(re.compile(r"(normal|tumour)\s*[<>]?[\d.]+%"))).to_have_count(0)
        page.keyboard.press("b")


@pytest.mark.parametrize(
    ("model", "groups", "has_areas"),
    [
        ("gated-only", ["Tile evidence", "Attention by branch", "Tiles"], False),
        ("multi-head-only", ["Attention by branch", "Tiles"], False),
        ("targetedmil-only", ["Tile probability", "Tiles"], True),
        ("survival", ["Tile effect", "Attention by branch", "Tiles"], False),
    ],
)
def test_a_model_offers_only_what_its_heads_give(page, service, slide_file, model, groups, has_areas):
    job = service.analyse(slide_file, model=model)
    open_slide(page, service, job)
    expect(page.locator(".layer-bar legend")).to_have_text(groups)
    assert page.get_by_text("Tiles labelled").count() == has_areas
    assert page.get_by_role("radio", name="Branches").count() == bool(job["result"]["branches"])
    for radio in page.locator(".layer-bar").get_by_role("radio").all():
        expect(radio).to_be_checked()
        expect(page.locator(".legend")).to_contain_text(radio.get_attribute("aria-label"))
        page.keyboard.press("l")


def test_analysing_again_keeps_the_earlier_result_within_reach(page, service, slide_file):
    first = service.analyse(slide_file)
    open_slide(page, service, first)
    page.get_by_role("button", name="Analyse again").click()
    page.get_by_role("dialog").get_by_label("Model").select_option("wary")
    page.get_by_role("button", name="Analyse", exact=True).click()
    expect(page.get_by_role("heading", name="No call")).to_be_visible()
    page.get_by_label("Analysis shown").select_option(first["id"])
    expect(page.get_by_role("heading", name="The model’s call")).to_be_visible()


def test_the_model_card_opens(page, service, job):
    open_slide(page, service, job)
    page.get_by_role("button", name="Model card").click()
    expect(page.get_by_role("dialog", name="tiny")).to_contain_text("Random weights, for tests.")
    assert serious_axe_findings(page) == []


def test_every_download_is_served(page, service, job):
    open_slide(page, service, job)
    page.get_by_role("button", name="Download").click()
    links = page.get_by_role("navigation", name="Downloads").get_by_role("link")
    expect(links).to_have_count(7)
    assert all(page.request.get(url).ok for url in links.evaluate_all("(all) => all.map((a) => a.href)"))


def test_a_link_never_shows_one_slides_result_on_another(page, service, job, slide_file):
    other = service.analyse(slide_file)
    page.goto(slide_link(service, job | {"id": other["id"]}))
    expect(page.get_by_text("belongs to another slide")).to_be_visible()
    assert page.locator(".overlay").count() == 0


def test_a_link_to_a_deleted_slide_says_so(page, service, console_errors):
    page.goto(f"{service.url}/#/slides/{'0' * 32}")
    expect(page.get_by_role("heading", name="This slide cannot be opened")).to_be_visible()
    console_errors.clear()
