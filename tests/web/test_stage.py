"""Pointing at tiles, and what the slide says while its pictures cannot be loaded."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.browsing import WINDOW, open_slide, sign_in, slide_link, wait_until_drawn
from tests.web.slide_page import WHOLE_SLIDE, colours_at, on_page


def readout(page):
    return page.get_by_role("region", name="Tile", exact=True)


def test_the_chosen_tile_is_bare_and_outlined(page, service, job):
    inside, edge, neighbour = (416, 352), (384, 352), (352, 352)
    open_slide(page, service, job, box=WHOLE_SLIDE, layer="tiles")
    page.mouse.click(*on_page(page, *inside))
    expect(page).to_have_url(re.compile("at="))
    assert (colours_at(page, [inside, edge, neighbour])[:, 3] > 0).tolist() == [False, True, True]

    page.keyboard.down("h")
    assert (colours_at(page, [inside, edge, neighbour])[:, 3] > 0).tolist() == [False, True, False]


def test_the_readout_follows_a_keyboard_pan(page, service, job):
    open_slide(page, service, job, box=WHOLE_SLIDE)
    page.mouse.move(*on_page(page, 416, 352))
    expect(readout(page)).to_contain_text("Tile at 384, 320")

    page.keyboard.press("ArrowDown")  # 40 pixels of the screen, which are one tile here

    expect(readout(page)).to_contain_text("Tile at 384, 384")


def test_enter_chooses_the_tile_in_the_middle(page, service, job):
    open_slide(page, service, job, box=WHOLE_SLIDE)
    page.keyboard.press("Enter")
    expect(readout(page)).to_contain_text("Tile at 576, 448")


def test_a_tap_shows_the_numbers(browser, service, job):
    with browser.new_context(viewport=WINDOW, has_touch=True, reduced_motion="reduce") as context:
        sign_in(context, service)
        page = context.new_page()
        open_slide(page, service, job, box=WHOLE_SLIDE)

        page.touchscreen.tap(*on_page(page, 416, 352))

        expect(readout(page)).to_contain_text(re.compile(r"Tile at 384, 320.*tumour[\d.]+%"))


def test_blurred_tissue_says_so_until_the_connection_returns(page, service, job, console_errors):
    open_slide(page, service, job, box="-3000,-3000,7000,7000")
    page.context.set_offline(True)
    page.get_by_label("Magnification").select_option("40")

    expect(page.locator(".stage")).to_contain_text(re.compile("Blurred: .* cannot be reached"))
    expect(page.locator(".zoom-controls option:checked")).to_have_text("Blurred")
    page.get_by_role("button", name="Save this view").click()
    expect(page.get_by_text("The view has not loaded completely")).to_be_visible()

    with page.expect_response(lambda response: "image_files/11/" in response.url and response.ok):
        page.context.set_offline(False)
    expect(page.locator(".zoom-controls option:checked")).to_have_text("40×")
    expect(page.get_by_text("Blurred")).to_have_count(0)
    console_errors.clear()


@pytest.mark.parametrize("failures", [1, 2])
def test_the_slide_opens_by_itself_after_a_failed_request(page, service, job, console_errors, failures):
    page.route("**/image.dzi", lambda route: route.fulfill(status=502, body="<html>"), times=failures)
    page.goto(slide_link(service, job))

    if failures > 1:
        expect(page.locator(".stage")).to_contain_text("The service answered with status 502")
    expect(page.locator(".scale-bar")).to_be_visible()
    wait_until_drawn(page)
    assert "JSON" not in page.locator(".stage").text_content()
    console_errors.clear()
