"""Pointing at the slide page, and adding made-up results for it to show."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from milscope.catalog.worklist import summarise
from milscope.settings import Settings
from milscope_service.ingest.new_slides import add_local_result
from milscope_service.service import Service
from tests.web.browsing import overlay_pixels, to_screen

BOX = (0, 0, 1200, 1000)
WHOLE_SLIDE = ",".join(map(str, BOX))


def add_results(service, slide_file, analyses):
    """Add each analysis of a dictionary on a slide of its own, as `milscope view` does. Return their jobs."""
    local = Service(Settings(data_dir=service.data_dir))
    added = {
        name: add_local_result(local, slide_file, analysis, summarise(analysis.result))
        for name, analysis in analyses.items()
    }
    with ThreadPoolExecutor() as thread:  # Playwright holds this thread's event loop
        thread.submit(asyncio.run, local.close()).result()
    return {name: service.job(accepted.job_id) for name, accepted in added.items()}


def on_page(page, x, y):
    """Where an image pixel lies in the window, while the address holds `WHOLE_SLIDE`."""
    stage, (left, top) = page.locator(".stage").first.bounding_box(), to_screen(page, BOX, x, y)
    return stage["x"] + left, stage["y"] + top


def colours_at(page, points, stage=0):
    """The overlay's RGBA at each image pixel, while the address holds `WHOLE_SLIDE`."""
    pixels = overlay_pixels(page, stage).astype(int)
    places = [to_screen(page, BOX, x, y) for x, y in points]
    return pixels[[int(y) for _, y in places], [int(x) for x, _ in places]]


def drag_around(page, first_corner, last_corner):
    (left, top), (right, bottom) = map(float, first_corner), map(float, last_corner)
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in [(left + 1, top), (right, top), (right, bottom), (left, bottom), (left, top)]:
        page.mouse.move(*corner)
    page.mouse.up()
