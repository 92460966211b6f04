"""The branches, two analyses side by side, a picture of the view, and all of them in small windows."""

import re
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from milscope.geometry import Rect
from milscope.results.analysis import Analysis
from milscope.results.tile_map import class_maps
from tests.core.results.analyses import lattice, make_analysis
from tests.tiny_model import save_tiny_model
from tests.web.browsing import open_slide, overlay_pixels, serious_axe_findings, slide_link
from tests.web.slide_page import WHOLE_SLIDE, add_results, colours_at, on_page

TILES = lattice(4, 1, origin=(200, 300))
CENTRES = TILES.corners_px + 50
CUT_OFF = """(parts) => new Promise((done) => {
    const observer = new IntersectionObserver((seen) =>
        done(seen.filter((each) => each.intersectionRatio < 0.99).map((each) => each.target.outerHTML)));
    for (const part of parts) observer.observe(part);
})"""
RECORD_TEXT = """
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
    this.canvas.written = (this.canvas.written ?? "") + text;
    window.written = this.canvas.written;
    fillText.call(this, text, ...rest);
};
"""


@pytest.fixture(scope="module")
def jobs(service, job, slide_file):
    slide = job["result"]["slide"] | {"bounds": Rect(**job["result"]["slide"]["bounds"])}
    normal = {"normal": 0.8, "tumour": 0.2}
    analyses = {
        "overruled": make_analysis(
            TILES,
            [0.99996, 0.99999, 0.99997, 0.99998],
            slide=slide,
            branches=5,
            prediction="normal",
            probabilities=normal,
            heads={"acmil": {"normal": 0.4, "tumour": 0.6}, "targetedmil": normal},
        ),
        "benign": make_analysis(
            TILES, [0, 0, 1, 1], slide=slide, classes=("benign", "malignant"), negative_class=None
        ),
    }
    return add_results(service, slide_file, analyses)


@pytest.fixture(scope="module")
def pair(service, slide_file, data_dir, tiny_encoder):
    """Two analyses of one slide, with tiles of 64 and of 128 pixels."""
    save_tiny_model(data_dir, tiny_encoder, "coarse", tile_um=128)
    first = service.analyse(slide_file)
    again = service.http.post(f"/slides/{first['slide_id']}/jobs", json={"model": "coarse"})
    yield first, service.wait(again.json()["job_id"])
    service.http.delete("/models/coarse").raise_for_status()


def wait_for_stages(page, count):
    expect(page.locator(".stage[aria-busy=false]")).to_have_count(count)
    expect(page.locator(".loading, .readout:text('not loaded')")).to_have_count(0)


def test_no_part_of_the_model_is_shown_as_overruling_the_call(page, service, jobs):
    open_slide(page, service, jobs["overruled"], view="branches")

    expect(page.locator(".call-line")).to_contain_text("normal80.0%Model: made-up")
    expect(page.get_by_role("region", name="Together")).to_contain_text("ACMIL alonenormal40.0%tumour60.0%")
    assert page.locator(".branch .strong").count() == 0


def test_tiles_whose_rounded_scores_tie_keep_the_order_of_the_table(page, service, jobs):
    open_slide(page, service, jobs["overruled"], layer="prob_tumour")

    sources = page.locator(".thumbnails img").evaluate_all("(all) => all.map((image) => image.src)")
    assert [int(re.search(r"x=(\d+)", source)[1]) for source in sources] == [300, 500, 400, 200]


def test_benign_is_never_yellow(page, service, jobs):
    for layer, is_yellow in [("label", [False, False, True, True]), ("prob_benign", [False] * 4)]:
        open_slide(page, service, jobs["benign"], box=WHOLE_SLIDE, layer=layer)
        red, _, blue, _ = colours_at(page, CENTRES).T
        assert (red > blue).tolist() == is_yellow


def test_two_analyses_move_and_point_in_step(page, service, pair):
    page.goto(slide_link(service, pair[0], view="compare", box=WHOLE_SLIDE, layer="tiles"))
    wait_for_stages(page, 2)
    expect(page.locator(".call-line")).to_contain_text(["Model: tiny", "Model: coarse"])
    assert serious_axe_findings(page) == []

    page.get_by_role("region", name="Second analysis").get_by_label("Layer").select_option("prob_tumour")
    page.mouse.move(*on_page(page, 416, 352))
    coarse = service.http.get(f"/jobs/{pair[1]['id']}/tiles.json").json()
    chance = coarse["values"]["prob_tumour"][
        list(zip(coarse["x"], coarse["y"], strict=True)).index((384, 256))
    ]
    expect(page.locator(".readout")).to_have_text(["analysed", f"{100 * chance:.1f}%"])

    before = overlay_pixels(page, 1)[..., 3] > 0
    page.mouse.dblclick(*on_page(page, 300, 300))
    expect(page).not_to_have_url(re.compile(WHOLE_SLIDE))
    fine, coarse = (overlay_pixels(page, stage)[..., 3] > 0 for stage in (0, 1))
    assert np.mean(coarse != before) > 0.1
    assert np.mean(coarse[fine]) > 0.9


def test_a_comparison_needs_a_second_result_of_the_same_slide(page, service, jobs, job):
    page.goto(slide_link(service, jobs["benign"], view="compare"))
    expect(page.get_by_role("heading", name="This slide has one analysis")).to_be_visible()

    page.goto(slide_link(service, jobs["benign"], view="compare", **{"with": job["id"]}))
    expect(page.get_by_text("has no result on this slide")).to_be_visible()
    assert page.locator(".overlay").count() == 1


def test_the_view_is_saved_with_its_slide_and_model_named(page, service, jobs):
    page.add_init_script(RECORD_TEXT)
    open_slide(page, service, jobs["benign"], box=WHOLE_SLIDE, layer="label", opacity=1)

    with page.expect_download() as download:
        page.get_by_role("button", name="Save this view").click()

    assert download.value.suggested_filename == "drawn-made-up-label-view.png"
    assert page.evaluate("written").startswith("drawn.svs Model made-up: malignant, 90.0%.")
    picture = np.asarray(Image.open(download.value.path()).convert("RGB")).astype(int)
    is_yellow = picture[..., 0] - picture[..., 2] > 100
    width, height = np.subtract(on_page(page, 600, 400), on_page(page, 400, 300))
    assert is_yellow.sum() == pytest.approx(width * height, rel=0.06)  # two tiles, and the legend's swatch
    assert np.mean(picture[..., 0] - picture[..., 1] > 30) > 0.2  # pink tissue


@pytest.mark.parametrize("size", [(1440, 900), (1366, 640), (768, 1024)])
def test_every_view_fits_the_window(page, service, jobs, pair, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    for job, view, stages in [
        (jobs["overruled"], "branches", 6),
        (pair[1], "", 1),
        (pair[1], "map", 1),
        (pair[1], "compare", 2),
    ]:
        page.goto(slide_link(service, job, view=view))
        wait_for_stages(page, stages)
        parts = ".stage, .tile-plot, .branch .thumbnails li, .display-bar, .top-bar :is(h1, button, label)"
        assert page.locator(parts).evaluate_all(CUT_OFF) == []
        assert min(stage.bounding_box()["height"] for stage in page.locator(".stage").all()) > 170


def offered_picture(page, title="Picture of this layer"):
    """What the Download menu's link gives, with the picture's metadata."""
    link = page.locator("#downloads a").filter(has_text=title).first
    return Image.open(BytesIO(page.request.get(link.evaluate("(link) => link.href")).body()))


def test_a_colleague_gets_the_same_view_from_a_link(team, service, slide_file):
    mine, theirs = team
    first = service.analyse(slide_file)

    def again(**options):
        return service.wait(
            service.http.post(f"/slides/{first['slide_id']}/jobs", json=options).json()["job_id"]
        )

    second = again(mpp=2)
    theirs.set_viewport_size({"width": 768, "height": 1024})
    theirs.goto(service.url)
    mine.goto(slide_link(service, first, view="compare", box=WHOLE_SLIDE))
    wait_for_stages(mine, 2)
    mine.get_by_role("button", name="Ruler").click()
    mine.mouse.move(*on_page(mine, 100, 100))
    mine.mouse.down()
    mine.mouse.move(*on_page(mine, 700, 900), steps=3)
    mine.mouse.up()
    lengths = mine.get_by_text("Ruler: ")
    expect(lengths).to_have_text([re.compile(r" (99\d µm|1 mm|1.01 mm)"), re.compile(r" (1.99|2|2.01) mm")])
    expect(mine).to_have_url(re.compile("ruler="))

    again(mpp=1.5)
    theirs.goto(mine.evaluate("location.href"))  # `mine.url` may still be that of the drag's first step
    wait_for_stages(theirs, 2)
    expect(theirs.locator(".call-line")).to_contain_text(["Model: tiny", "Model: tiny, at 2 µm/px"])
    expect(theirs.get_by_text("Ruler: ")).to_have_text(lengths.all_text_contents())
    chosen = theirs.get_by_label("Analysis", exact=True).last
    expect(chosen).to_have_value(second["id"])
    expect(chosen.locator("option")).to_contain_text(["1.5 µm/px", "2 µm/px", "tiny"])
    stage = theirs.locator(".stage").first.bounding_box()
    um_per_px = (
        float(theirs.locator(".scale-bar").first.text_content().split()[0])
        / (theirs.locator(".scale-bar span").first.bounding_box()["width"])
    )
    assert stage["height"] * um_per_px == pytest.approx(1000, rel=0.01)  # the whole height of the link's area

    mine.keyboard.press("m")
    mine.get_by_role("button", name="branch 2", exact=True).click()
    expect(mine).to_have_url(re.compile("lit="))
    theirs.goto(mine.evaluate("location.href"))
    heading = mine.get_by_role("heading", name=re.compile(r"\d tiles? selected")).text_content()
    expect(theirs.get_by_role("heading", name=heading)).to_be_visible()
    assert offered_picture(theirs).info["Title"] == "Branch that attends most"
    mine.keyboard.press("b")
    assert offered_picture(mine, "branch 3").info["Title"] == "Attention: branch 3"


def test_a_region_with_a_hole_and_two_pieces_is_searched_whole(team, service, slide_file):
    mine, theirs = team
    job = service.analyse(slide_file, name="病理 7.svs")
    [stored] = service.data_dir.glob(f"results/{job['slide_id']}/**/result.json")
    analysis = Analysis.load(stored.parent)
    ring = {(x, y) for x in (320, 384, 448) for y in (256, 320, 384)} - {(384, 320)}
    is_marked = np.array([tuple(at) in {*ring, (512, 448)} for at in analysis.tiles.corners_px.tolist()])
    scores = np.column_stack([~is_marked, is_marked]).astype(np.float32)
    maps = class_maps(scores, "probability", ["normal", "tumour"])
    older = analysis.result.model_copy(update={"lesions": None})
    replace(analysis, result=older, maps=maps).save(stored.parent)

    mine.goto(slide_link(service, job, gallery="regions"))
    mine.get_by_role("list", name="Strongest regions").get_by_role("button").click()
    expect(mine).to_have_url(re.compile("region="))
    theirs.goto(f"{mine.url}&min_likeness=0.5")
    expect(theirs.locator(".thumbnails [aria-current=true]")).to_be_visible()
    theirs.get_by_role("button", name="Tiles like this").click()
    expect(theirs.get_by_role("region", name="Similar tiles")).to_contain_text("this region9 tiles")
    picture = offered_picture(theirs)
    assert (picture.info["Title"], picture.info["Slide"]) == (
        "Likeness to the chosen region, from 0.5",
        "病理 7.svs",
    )
