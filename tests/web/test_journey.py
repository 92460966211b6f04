"""From a sign-in link to a link that a colleague opens."""

import re
import shutil

import numpy as np
from playwright.sync_api import expect

from tests.web.browsing import overlay_pixels, serious_axe_findings, wait_until_drawn


def test_a_slide_goes_from_upload_to_a_shared_view(visitor, service, slide_file, tmp_path):
    page = visitor
    page.goto(service.sign_in_link)
    page.locator("input[type=file]").set_input_files(shutil.copy(slide_file, tmp_path / "journey.svs"))
    row = page.get_by_role("row").filter(has_text="journey.svs")
    expect(row).to_contain_text("%")
    assert serious_axe_findings(page) == []

    row.get_by_role("link").click()
    wait_until_drawn(page)
    expect(page.get_by_role("radio", name="Tile probability: tumour")).to_be_checked()
    probability = overlay_pixels(page)
    assert probability[..., 3].any()
    assert serious_axe_findings(page) == []

    page.get_by_role("radio", name="Branches").check()
    expect(page.get_by_role("heading", name=re.compile(r"Branch \d"))).to_have_count(3)
    wait_until_drawn(page)
    assert serious_axe_findings(page) == []

    page.get_by_role("radio", name="Slide", exact=True).check()
    page.get_by_role("radio", name="Attention: branch 2").check()
    wait_until_drawn(page)
    assert not np.array_equal(overlay_pixels(page), probability)

    page.get_by_role("button", name="Zoom in").click()
    expect(page).to_have_url(re.compile("box="))
    colleague = page.context.new_page()
    colleague.goto(page.evaluate("location.href"))
    wait_until_drawn(colleague)
    expect(colleague.get_by_role("radio", name="Attention: branch 2")).to_be_checked()
    # The address rounds the view to whole image pixels, which may move a tile's edge.
    assert (overlay_pixels(colleague) == overlay_pixels(page)).all(axis=-1).mean() > 0.95


def test_a_file_name_that_is_markup_stays_text(page, service, slide_file):
    name = "<img src=x onerror=alert(1)>.svs"
    alerts = []
    page.on("dialog", lambda dialog: alerts.append(dialog.message))
    page.goto(service.url)
    page.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": "image/tiff", "buffer": slide_file.read_bytes()}
    )
    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    wait_until_drawn(page)
    assert page.locator("img[src=x]").count() == 0
    assert alerts == []


def test_the_viewer_works_under_a_path_prefix(page, service, job):
    prefix, outside = f"{service.url}/lab/milscope/", []

    def strip_prefix(route):
        if not route.request.url.startswith(prefix):
            outside.append(route.request.url)
        route.fulfill(response=route.fetch(url=route.request.url.replace(prefix, f"{service.url}/")))

    page.route("**", strip_prefix)
    page.goto(prefix)
    page.locator(f"a[href$='{job['slide_id']}']").click()
    wait_until_drawn(page)
    page.unroute_all(behavior="wait")
    assert outside == []
    assert page.url.startswith(prefix)
