"""Analysing a slide again, retrying, and correcting a pixel size."""

import pytest
from playwright.sync_api import expect

from tests.web.browsing import open_slide, serious_axe_findings, wait_until_drawn


def jobs_of(service, job):
    """The slide's jobs, oldest first."""
    return service.http.get("/jobs", params={"slide_id": job["slide_id"]}).json()["items"][::-1]


def row_of(page, service, name):
    page.goto(f"{service.url}/#/?search={name}")
    return page.get_by_role("row").filter(has_text=name)


def click_twice(page, button, is_answered):
    """A double click whose second half lands after the service has answered, on whatever is there then."""
    button.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(is_answered).to_be_visible()


@pytest.fixture
def mistyped(service, slide_file, request):
    """A slide with a good result, and then a job that failed because 25 was typed for its pixel size."""
    name = f"{request.node.name[5:25]}.svs"
    good = service.analyse(slide_file, name=name)
    again = service.http.post(f"/slides/{good['slide_id']}/jobs", json={"mpp": 25, "model": "wary"})
    assert service.wait(again.json()["job_id"])["status"] == "failed"
    return good | {"name": name}


def test_a_slide_keeps_its_result_beside_a_newer_job_that_failed(page, service, mistyped):
    call, row = mistyped["summary"]["prediction"], row_of(page, service, mistyped["name"])
    page.get_by_label("Call", exact=True).select_option(call)
    expect(row.get_by_role("cell").nth(0)).to_contain_text(f"{call}")
    expect(row.get_by_role("cell", name="tiny", exact=True)).to_be_visible()
    expect(row.get_by_role("status")).to_contain_text("Newer analysis, by waryFailed")
    assert serious_axe_findings(page) == []

    row.get_by_role("link", name=mistyped["name"]).click()
    wait_until_drawn(page)
    expect(page.get_by_text("Model: tiny")).to_be_visible()
    expect(page.locator(".call")).to_contain_text(call)
    expect(page.locator(".newer-job")).to_contain_text("Failed")


def test_analysing_again_starts_one_job_with_the_shown_results_pixel_size(page, service, mistyped):
    open_slide(page, service, mistyped)
    page.get_by_role("button", name="Analyse again").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("Pixel size")).to_have_attribute("placeholder", "From the file")
    dialog.get_by_role("button", name="Analyse").dblclick()
    expect(dialog).to_have_count(0)
    assert [job["mpp"] for job in jobs_of(service, mistyped)] == [None, 25, None]


def test_a_double_click_on_retry_starts_one_job_and_does_not_cancel_it(page, service, mistyped):
    row, changes = row_of(page, service, mistyped["name"]), []
    page.on("request", lambda request: request.method == "POST" and changes.append(request.url))

    def keep_queued(route):  # the real job fails too soon for Cancel to be seen
        listed = route.fetch().json()
        listed["items"][0]["job"] |= {"status": "queued", "error": None} if changes else {}
        route.fulfill(json=listed)

    page.route("**/slides?*", keep_queued)
    click_twice(page, row.get_by_role("button", name="Retry"), row.get_by_role("button", name="Cancel"))
    page.unroute_all(behavior="wait")
    assert [url.rpartition("/")[2] for url in changes] == ["retry"]
    assert service.wait(jobs_of(service, mistyped)[2]["id"])["status"] == "failed"


def test_a_mistyped_pixel_size_is_corrected_in_its_row(page, service, mistyped, console_errors):
    row = row_of(page, service, mistyped["name"])
    field, analyse = row.get_by_label("µm per pixel"), row.get_by_role("button", name="Analyse")
    expect(field).to_have_value("25")
    field.fill("250")
    analyse.click()
    expect(row.get_by_role("alert")).to_have_text("The pixel size must be at most 100.")
    console_errors.clear()

    field.fill("0,8")
    analyse.dblclick()
    expect(row).to_contain_text("Typed in: 0.8 µm per pixel")
    service.wait(jobs_of(service, mistyped)[-1]["id"])
    expect(row.get_by_role("button", name="Cancel")).to_have_count(0)
    row.get_by_role("button", name="Change the pixel size").click()
    field.fill("0.9")
    field.press("Enter")
    expect(row).to_contain_text("Typed in: 0.9 µm per pixel")
    jobs = [(job["mpp"], job["model"]) for job in jobs_of(service, mistyped)]
    assert jobs == [(None, "tiny"), (25, "wary"), (0.8, "wary"), (0.9, "wary")]
