"""The pictures, the report and `milscope export`."""

import re
import shutil
from io import BytesIO

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import sync_playwright

from milscope.geometry import Rect
from milscope.results.layers import list_layers
from milscope.results.output_folder import write_exports, write_outputs
from milscope.results.picture import draw_bare_picture, draw_picture
from milscope.results.report import render_report
from milscope.results.wording import NO_CALL_CAUTION
from milscope.slides.content import content_sha256, find_slides
from milscope.slides.opening import open_slide
from milscope_cli.main import main
from tests.core.results.analyses import lattice, lesion, make_analysis, slide_info
from tests.drawing import draw_tissue, write_svs


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return write_svs(tmp_path_factory.mktemp("slide") / "case.svs", draw_tissue(400, 200))


def analysis_of_slide(**changes):
    return make_analysis(lattice(4, 2), [0, 0, 0, 0, 0, 0, 0, 1], **changes)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def first_picture(analysis):
    png = draw_picture(analysis, list_layers(analysis.result)[0], None, "case.svs")
    return np.asarray(Image.open(BytesIO(png))).astype(int)


def export(*arguments):
    return CliRunner().invoke(main, ["export", *map(str, arguments)])


def test_a_result_folder_has_the_map_that_each_branch_names(slide, tmp_path):
    analysis = analysis_of_slide()
    write_outputs(analysis, slide, tmp_path)

    maps = {branch.map for branch in analysis.result.branches}
    assert files_in(tmp_path) >= {"result.json", "tiles.csv", "heatmap.png", *maps}


def test_a_new_result_leaves_no_file_of_the_one_before(slide, tmp_path):
    write_outputs(analysis_of_slide(), slide, tmp_path / "twice")
    write_exports(tmp_path / "twice")

    for name in ("twice", "once"):
        write_outputs(analysis_of_slide(branches=1), None, tmp_path / name)

    assert files_in(tmp_path / "twice") == files_in(tmp_path / "once")


def test_a_results_pictures_are_not_taken_for_slides(slide, tmp_path):
    write_outputs(analysis_of_slide(), slide, tmp_path / "results" / "case")
    beside = shutil.copy(slide, tmp_path / "results" / "case" / "case.svs")

    assert find_slides(tmp_path) == [beside]


def test_the_scale_bar_is_true_to_the_map_where_pixels_are_not_square():
    picture = first_picture(analysis_of_slide(slide=slide_info(Rect(0, 0, 400, 200), x_um=1, y_um=1.5)))

    yellow = (picture[..., 0] > 240) & (picture[..., 2] < 90)
    tile_width, tile_height = yellow.sum(axis=1).max(), yellow.sum(axis=0).max()
    bar = (picture[-100:, 600:].sum(axis=2) < 100).sum(axis=1).max()  # 50 µm
    assert (bar, tile_height) == pytest.approx((tile_width / 2, tile_width * 1.5), abs=1)


def test_export_adds_to_every_result_in_a_folder(slide, tmp_path):
    for name in ("a", "b"):
        write_outputs(analysis_of_slide(classes=("normal", "ADH/DCIS"), branches=0), slide, tmp_path / name)

    assert export(tmp_path).exit_code == 0

    added = {"tiles.geojson", "regions.geojson", "report.html", "maps/prob_ADH%2FDCIS.png", "maps/label.png"}
    assert files_in(tmp_path / "a") & files_in(tmp_path / "b") >= added


def test_export_refuses_another_slide_of_the_same_size(slide, tmp_path):
    write_outputs(analysis_of_slide(branches=0, slide_sha256=content_sha256(slide)), None, tmp_path)
    other = write_svs(tmp_path / "other.svs", draw_tissue(400, 200, seed=1))

    assert "is not the slide that gave" in export(tmp_path, "--slide", other).output


def test_export_asks_for_the_slide_of_a_feature_file_to_be_attached(slide, tmp_path):
    write_outputs(analysis_of_slide(branches=0), None, tmp_path)

    assert "attach the slide" in export(tmp_path, "--slide", slide).output


def test_export_refuses_a_folder_with_no_result(tmp_path):
    assert "not a folder that `milscope predict` wrote" in export(tmp_path).output


def test_a_no_call_carries_the_screens_caution_in_the_report_and_the_picture():
    called, doubted = analysis_of_slide(), analysis_of_slide(prediction=None)

    for analysis in (called, doubted):
        picture = Image.open(BytesIO(draw_picture(analysis, list_layers(analysis.result)[0], None, "a")))
        has_banner = (np.asarray(picture) == (255, 233, 191)).all(axis=-1).sum() > 10_000
        texts = (render_report(analysis, "a", None, None), picture.info["Description"])
        assert {has_banner, *(NO_CALL_CAUTION in text for text in texts)} == {analysis is doubted}


def test_unreadable_tiles_are_striped_on_the_bare_picture_and_the_labelled_one(slide):
    info = slide_info(Rect(0, 0, 400, 200))
    analysis = make_analysis(lattice(3, 2), np.zeros(6), slide=info, unreadable_tiles=[(300, 100)])
    with open_slide(slide) as opened:
        png = draw_bare_picture(analysis, list_layers(analysis.result)[0], opened, "Müller 病理.svs", 4096)
    bare = Image.open(BytesIO(png))

    assert bare.size == (400, 200)  # no larger than the slide
    assert [bare.info[key] for key in ("Slide", "Model")] == ["Müller 病理.svs", "made-up"]
    assert bare.info["Micrometres per pixel"] == "1"
    is_dark = np.asarray(bare).max(axis=-1) < 70
    assert is_dark[100:, 300:].mean() == pytest.approx(5 / 8, abs=0.01)
    assert is_dark.sum() == is_dark[100:, 300:].sum()
    assert (first_picture(analysis)[350:550, 720:920].max(axis=-1) < 70).mean() == pytest.approx(
        5 / 8, abs=0.01
    )


def test_east_asian_letters_are_drawn_as_themselves_and_not_as_one_box():
    analysis = analysis_of_slide()
    pictures = (draw_picture(analysis, list_layers(analysis.result)[0], None, name) for name in "病理ひ한")

    assert len({Image.open(BytesIO(png)).tobytes() for png in pictures}) == 4


def test_users_text_stays_text_in_the_report():
    markup = "<img src=x onerror=alert(1)>"

    page = render_report(analysis_of_slide(classes=("normal", markup)), markup, None, None)

    assert markup not in page
    assert "<h1>&lt;img src=x onerror=alert(1)&gt;</h1>" in page


def test_a_full_report_prints_on_one_page(slide, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium: apt-get install chromium")
    warnings = [{"code": "long", "message": "Something about this slide deserves a look. " * 5}] * 4
    analysis = analysis_of_slide(
        classes=tuple("abcdef"),
        branches=0,
        prediction=None,
        warnings=warnings,
        lesions=[lesion(0, 0, 0.9, 1)] * 9,
        slide_sha256=content_sha256(slide),
    )
    write_outputs(analysis, slide, tmp_path)
    write_exports(tmp_path, slide)

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        assert (page.inner_text(".call"), page.locator(".gallery img").count()) == ("No call", 8)
        for paper in ("A4", "Letter"):
            assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
