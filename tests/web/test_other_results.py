"""Results that are a number or a risk, have no map, were held out, or were limited by an outline."""

import json
import re

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from milscope.geometry import Rect
from milscope.results.wording import TRAINED_ON_SLIDE
from tests.core.results.analyses import lattice, make_analysis, number_analysis, risk_analysis
from tests.web.browsing import open_slide, serious_axe_findings, slide_link
from tests.web.slide_page import WHOLE_SLIDE, add_results, colours_at

TILES, EFFECTS = lattice(4, 1, origin=(200, 300)), [-3, -1, 0.5, 2]


@pytest.fixture(scope="module")
def jobs(service, job, slide_file):
    """Made-up results on the drawn slide, added as `milscope view` adds them."""
    slide = job["result"]["slide"] | {"bounds": Rect(**job["result"]["slide"]["bounds"])}
    analyses = {
        "number": number_analysis(TILES, EFFECTS, slide=slide, warnings=[TRAINED_ON_SLIDE]),
        "risk": risk_analysis(TILES, EFFECTS, slide=slide, held_out={"fold": "2", "label": "14, event"}),
        "no maps": make_analysis(TILES, np.zeros(4), slide=slide, scores=None, branches=0),
    }
    return add_results(service, slide_file, analyses)


def test_a_number_has_a_signed_map_whose_threshold_cuts_both_ways(page, service, jobs):
    open_slide(page, service, jobs["number"], box=WHOLE_SLIDE, min_effect=1.5)

    sidebar = page.get_by_role("complementary", name="Result")
    expect(sidebar.locator(".call")).to_have_text("The model’s estimate · z score -1.235")
    expect(sidebar).to_contain_text("Another alone-1.235")
    expect(sidebar).to_contain_text(TRAINED_ON_SLIDE.message)
    expect(page.locator(".thumbnails li")).to_have_text(["-3.00 SD", "+2.00 SD", "-1.00 SD", "+0.50 SD"])
    red, _, blue, alpha = colours_at(page, TILES.corners_px + 50).T
    assert (np.sign(red - blue) * (alpha > 0)).tolist() == [-1, 0, 0, 1]
    assert serious_axe_findings(page) == []


def test_a_held_out_risk_says_so_in_both_views(page, service, jobs):
    open_slide(page, service, jobs["risk"])
    for _ in ("slide", "branches"):
        expect(page.get_by_text("Held-out result, from fold 2. True label: 14, event.")).to_be_in_viewport()
        expect(page.get_by_text("2.01× the median hazard").first).to_be_in_viewport()
        page.keyboard.press("b")


def test_the_list_shows_a_number_a_risk_and_their_cautions(page, service, jobs):
    page.goto(service.url)

    number, risk = (
        page.get_by_role("row").filter(has=page.locator(f"a[href$='{jobs[name]['slide_id']}']"))
        for name in ("number", "risk")
    )
    expect(number).to_contain_text("Trained on slidez score-1.235")
    expect(risk).to_contain_text("high riskHeld out · true: 14, eventmonthshazard 2.01×")


def test_a_model_with_no_map_shows_the_tiles_analysed(page, service, jobs):
    page.goto(slide_link(service, jobs["no maps"]))

    expect(page.locator(".layer-bar legend")).to_have_text(["Tiles"])
    assert page.get_by_role("heading", name="Strongest").count() == 0


def test_an_outline_is_stated_with_its_share_of_the_tissue(page, service, job, slide_file):
    outlined = service.analyse(slide_file, outline=json.dumps(shapely.box(0, 0, 500, 2000).__geo_interface__))
    percent = 100 * outlined["result"]["tile_count"] // job["result"]["tile_count"]

    open_slide(page, service, outlined)

    expect(page.get_by_text(f"limited the analysis to {percent}% of the tissue")).to_be_in_viewport()


def test_the_list_keeps_a_result_within_reach_when_a_later_analysis_fails(page, service, jobs):
    earlier, off_the_slide = jobs["no maps"], shapely.box(5000, 0, 6000, 10).__geo_interface__
    again = {"model": "tiny", "outline": off_the_slide}
    service.wait(service.http.post(f"/slides/{earlier['slide_id']}/jobs", json=again).json()["job_id"])

    page.goto(service.url)
    link = page.locator(f"a[href$='{earlier['slide_id']}']")
    row = page.get_by_role("row").filter(has=link)
    expect(row).to_contain_text(re.compile("tumour.*Newer analysis, by tinyFailed.*90.0%made-up"))
    link.click()

    expect(page.locator(".call")).to_contain_text("tumour")
    expect(page.get_by_text("Model: made-up")).to_be_visible()
    expect(page.locator(".newer-job")).to_contain_text("Failed")
