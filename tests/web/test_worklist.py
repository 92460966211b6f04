import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.drawing import draw_tissue, write_svs
from tests.running_service import wait_until
from tests.web.browsing import serious_axe_findings

SCREENS = [(1440, 900), (1366, 640), (768, 1024)]


def row(page, name):
    return page.get_by_role("row").filter(has_text=name)


def names(page):
    return page.locator(".slide-link .clipped")


@pytest.fixture(scope="module")
def cases(service, tmp_path_factory):
    """The jobs of three slides by name: one with a call, one with no call, one that failed."""
    folder = tmp_path_factory.mktemp("cases")
    slides = {
        "case-called.svs": (draw_tissue(seed=1), "tiny"),
        "case-doubted.svs": (draw_tissue(seed=2), "wary"),
        "case-empty.svs": (draw_tissue(tissue=(0, 0, 1, 1)), "tiny"),
    }
    return {
        name: service.analyse(write_svs(folder / name, pixels), model=model)
        for name, (pixels, model) in slides.items()
    }


def test_search_and_filters_narrow_the_list(page, service, cases):
    page.goto(service.url)
    page.get_by_role("searchbox").fill("CASE-")
    expect(names(page)).to_have_text(list(reversed(cases)))
    page.get_by_label("Call", exact=True).select_option("\0")
    expect(names(page)).to_have_text(["case-doubted.svs"])
    page.get_by_label("Status").select_option("failed")
    page.get_by_role("button", name="Clear the search and filters").click()
    page.get_by_label("Status").select_option("failed")
    expect(row(page, "case-empty.svs")).to_contain_text(
        cases["case-empty.svs"]["error"]["message"].partition("`")[0]
    )


def test_the_list_sorts_by_probability(page, service, cases):
    chances = {name: job["summary"]["probability"] for name, job in cases.items() if job["summary"]}
    page.goto(f"{service.url}/#/?search=case-&status=succeeded")
    for is_descending in (True, False):
        page.get_by_role("button", name="Probability").click()
        expect(names(page)).to_have_text(sorted(chances, key=chances.get, reverse=is_descending))


def test_a_slide_leads_to_its_neighbour_and_back_to_the_same_list(page, service, cases):
    page.goto(f"{service.url}/#/?search=case-&sort=name")
    page.get_by_role("link", name="case-called.svs").click()
    page.get_by_role("button", name="Next slide").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("case-doubted.svs")
    page.get_by_role("link", name="Slides").click()
    expect(names(page)).to_have_text(list(cases))


def test_a_failed_job_can_be_retried(page, service, cases):
    page.goto(service.url)
    with page.expect_response("**/retry") as answer:
        page.get_by_role("button", name="Retry case-empty.svs").click()
    assert answer.value.json()["slide_id"] == cases["case-empty.svs"]["slide_id"]


def test_a_slide_is_deleted_only_once_confirmed(page, service, slide_file, tmp_path):
    job = service.analyse(shutil.copy(slide_file, tmp_path / "unwanted.svs"))
    page.goto(service.url)
    page.get_by_role("button", name="Delete unwanted.svs").click()
    assert serious_axe_findings(page) == []
    page.get_by_role("button", name="Keep", exact=True).click()
    assert service.http.get(f"/slides/{job['slide_id']}").status_code == 200

    page.get_by_role("button", name="Delete unwanted.svs").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(row(page, "unwanted.svs")).to_have_count(0)
    assert service.http.get(f"/slides/{job['slide_id']}").status_code == 404


def test_a_slide_with_no_pixel_size_asks_for_it_and_goes_on(page, service, tmp_path):
    job = service.analyse(write_svs(tmp_path / "unscaled.svs", draw_tissue(seed=3), mpp=None))
    page.goto(service.url)
    row(page, "unscaled.svs").get_by_label("µm per pixel").fill("0,9")
    page.keyboard.press("Enter")
    expect(row(page, "unscaled.svs")).to_contain_text("%")
    assert service.http.get(f"/slides/{job['slide_id']}").json()["job"]["mpp"] == 0.9


def answer_list_with(page, service, job, *, total=1, **job_changes):
    """Have the list show `total` slides, each like this job's but for the changes."""
    slide = service.http.get(f"/slides/{job['slide_id']}").json()
    slide["job"] |= job_changes

    def answer(route):
        offset = int(next(iter(re.findall(r"offset=(\d+)", route.request.url)), 0))
        route.fulfill(json={"items": [slide | {"name": f"from-{offset}"}], "total": total, "offset": offset})

    page.route(re.compile(r"/slides\?"), answer)


def test_a_queued_job_says_that_no_worker_is_alive_and_can_be_cancelled(page, service, job):
    waiting = {"code": "no_worker", "message": "No worker is alive."}
    answer_list_with(page, service, job, status="queued", summary=None, waiting=waiting)
    page.route("**/cancel", lambda route: route.fulfill(json={}))
    page.goto(service.url)
    expect(row(page, "Queued")).to_contain_text(waiting["message"])
    with page.expect_request(f"**/jobs/{job['id']}/cancel"):
        page.get_by_role("button", name="Cancel").click()


def test_a_long_list_is_fetched_a_page_at_a_time(page, service, job):
    answer_list_with(page, service, job, total=10_000)
    page.goto(service.url)
    page.get_by_role("button", name="Next page").click()
    expect(names(page)).to_have_text(["from-50"])


def test_the_list_reports_an_outage_and_recovers(page, service, job, console_errors):
    page.route(re.compile(r"/slides\?"), lambda route: route.abort(), times=1)
    page.goto(service.url)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(row(page, "drawn.svs").first).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    console_errors.clear()


def test_a_row_with_no_call_shows_no_figure(page, service, cases):
    page.goto(f"{service.url}/#/?search=case-doubted")
    expect(row(page, "case-doubted.svs")).to_contain_text("No call")
    expect(row(page, "case-doubted.svs")).not_to_contain_text(re.compile("%|tumour"))


def test_names_sort_by_their_numbers_and_are_found_without_accents(page, service, slide_file):
    for number in (101, 1, 2):
        service.submit(slide_file, name=f"Grün {number}.svs")
    page.goto(service.url)
    page.get_by_role("searchbox").fill("grun")
    page.get_by_role("button", name="Slide", exact=True).click()
    expect(names(page)).to_have_text(["Grün 1.svs", "Grün 2.svs", "Grün 101.svs"])


def test_a_filter_shows_its_value_even_if_no_slide_has_it(page, service, job):
    page.goto(f"{service.url}/#/?call=melanoma&warning=out_of_date")
    expect(page.get_by_label("Call", exact=True).locator(":checked")).to_have_text("melanoma (0)")
    expect(page.get_by_label("Warning").locator(":checked")).to_have_text("Out of date (0)")


def test_back_undoes_a_page_an_order_a_filter_and_a_search_in_turn(page, service, job):
    answer_list_with(page, service, job, total=200)
    page.goto(service.url)
    page.get_by_role("searchbox").press_sequentially("abc")
    page.get_by_label("Status").select_option("failed")
    page.get_by_role("button", name="Slide", exact=True).click()
    page.get_by_role("button", name="Next page").click()
    expect(names(page)).to_have_text(["from-50"])
    for query in ("?search=abc&status=failed&sort=name", "?search=abc&status=failed", "?search=abc", ""):
        page.go_back()
        expect(page).to_have_url(f"{service.url}/#/{query}")
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(names(page)).to_have_text(["from-0"])


@pytest.mark.parametrize(("width", "height"), SCREENS)
def test_the_list_fits_the_screen_and_keeps_its_place_and_order(page, service, job, width, height):
    slide = service.http.get(f"/slides/{job['slide_id']}").json()
    items = [
        slide | {"id": f"{slide['id']}?row={n}", "name": f"H26-0{1000 + n} level 2.svs"} for n in range(50)
    ]
    page.route(
        re.compile(r"/slides\?"), lambda route: route.fulfill(json={"items": items, "total": 50, "offset": 0})
    )
    page.route(re.compile("thumbnail"), lambda route: route.fulfill(body=""))
    page.set_viewport_size({"width": width, "height": height})
    page.goto(f"{service.url}/#/?sort=name")
    names(page).nth(40).scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    assert top > 1000
    assert names(page).nth(40).evaluate("(name) => name.scrollWidth <= name.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    def expect_the_same_place():
        wait_until(lambda: page.evaluate("scrollY") == top, "the scroll position", 30)
        expect(page.get_by_role("columnheader", name="Slide")).to_have_attribute("aria-sort", "ascending")

    for go_back in (page.go_back, page.get_by_role("link", name="Slides").click):
        names(page).nth(40).click()
        expect(page.get_by_role("heading", level=1)).to_have_text("drawn.svs")
        go_back()
        expect_the_same_place()
    page.reload()
    expect_the_same_place()
    page.get_by_role("link", name="Cohorts").click()
    page.get_by_role("link", name="Slides").click()
    expect(page).to_have_url(f"{service.url}/#/?sort=name")
