"""What the Download menu saves."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from milscope.results.analysis import Analysis
from milscope.results.wording import NO_CALL_CAUTION
from tests.web.browsing import open_slide


@pytest.fixture(scope="module")
def doubted(service, data_dir, slide_file):
    """A no call whose scores all round to 1, and whose slide has an unreadable tile in its first corner."""
    job = service.analyse(slide_file, name="Müller 7.svs", model="wary")
    [stored] = data_dir.glob(f"results/{job['slide_id']}/**/result.json")
    analysis = Analysis.load(stored.parent)
    steps = np.random.default_rng(0).permutation(len(analysis.tiles)).astype(np.float32)
    maps = [
        replace(it, values=1 - steps * 2**-24) if it.name == "prob_tumour" else it for it in analysis.maps
    ]
    result = analysis.result.model_copy(update={"unreadable_tiles": [(0, 0)]})
    replace(analysis, result=result, maps=maps, flaws=None).save(stored.parent)
    return job


def download(page, title):
    with page.expect_download() as started:
        page.get_by_role("link", name=title).click()
    return started.value.suggested_filename, started.value.path()


def open_menu(page, service, job):
    open_slide(page, service, job)
    page.get_by_role("button", name="Download", exact=True).click()


def test_each_download_names_its_slide_and_model_outside_and_inside(page, service, doubted):
    open_menu(page, service, doubted)
    names = ("Müller 7.svs", "wary")
    for title, ending in (("Picture of this", "prob_tumour.png"), ("Bare picture", "prob_tumour-bare.png")):
        name, path = download(page, title)
        with Image.open(path) as picture:
            assert (name, picture.info["Slide"], picture.info["Model"]) == (f"Müller 7-wary-{ending}", *names)
            assert NO_CALL_CAUTION in picture.info["Description"]
            corner = np.asarray(picture)[:32, :32]
    assert (corner.max(axis=-1) < 70).mean() == pytest.approx(
        5 / 8
    )  # the bare one's unreadable tile, striped
    for title, ending in (("Tiles for QuPath", "tiles.geojson"), ("Regions for QuPath", "regions.geojson")):
        name, path = download(page, title)
        collection = json.loads(path.read_bytes())
        assert (name, collection["slide"], collection["model"]) == (f"Müller 7-wary-{ending}", *names)
    name, path = download(page, "Result JSON")
    result = json.loads(path.read_bytes())
    assert (name, result["slide_name"], result["provenance"]["model"]) == (
        "Müller 7-wary-result.json",
        *names,
    )


def test_the_report_has_the_screens_caution_and_the_tables_order(page, service, doubted):
    open_menu(page, service, doubted)
    expect(page.get_by_text(NO_CALL_CAUTION)).to_be_visible()
    name, path = download(page, "Table of tiles")
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    assert (name, rows[0]["slide"], rows[0]["model"]) == ("Müller 7-wary-tiles.csv", "Müller 7.svs", "wary")

    with page.expect_popup() as opened:
        page.get_by_role("link", name="Report").click()
    report = opened.value
    expect(report).to_have_title("Müller 7.svs · wary · milscope")
    expect(report.get_by_text(NO_CALL_CAUTION)).to_be_visible()
    rows.sort(key=lambda row: -float(row["prob_tumour"]))
    expect(report.locator("figcaption")).to_have_text([f">99.9%{row['x']}, {row['y']}" for row in rows[:8]])
