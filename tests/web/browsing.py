"""Driving the viewer in Chromium, for the tests and the benchmark."""

import shutil
from base64 import b64decode
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
AXE = ROOT / "web/node_modules/axe-core/axe.min.js"
WINDOW = {"width": 1024, "height": 768}


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    expect.set_options(timeout=60_000)  # only a failing test waits this long
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-gpu"])
        yield browser
        browser.close()


def sign_in(context, service, token=None):
    answer = context.request.post(
        f"{service.url}/session", headers={"Authorization": f"Bearer {token or service.token}"}
    )
    assert answer.ok


def slow_down(page, latency_ms=400):
    """Delay every answer, as from a distant service."""
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    unlimited = {"downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", {"offline": False, "latency": latency_ms, **unlimited})
    return page


@contextmanager
def offline(page):
    """Playwright's own `set_offline` has no effect on a page that has been slowed down."""
    page.route("**/*", lambda route: route.abort("internetdisconnected"))
    while page.evaluate("fetch('health').then(() => true, () => false)"):
        pass  # Chromium takes a moment to apply the route
    yield
    page.unroute("**/*")


def slide_link(service, job, **view):
    return f"{service.url}/#/slides/{job['slide_id']}?{urlencode({'job': job['id'], **view})}"


def open_slide(page, service, job, **view):
    page.goto(slide_link(service, job, **view))
    wait_until_drawn(page)


def wait_until_drawn(page):
    """Until the tile data has arrived, which the gallery shows, and the tissue is sharp."""
    expect(page.locator(".thumbnails li").first).to_be_attached()
    page.evaluate("document.fonts.ready.then(() => {})")  # the font decides how tall the bars are
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect(page.locator(".stage[aria-busy=true]")).to_have_count(0)


def overlay_pixels(page, stage=0):
    """The overlay alone, as RGBA."""
    url = (
        page.locator(".overlay")
        .nth(stage)
        .evaluate("(canvas) => new Promise(requestAnimationFrame).then(() => canvas.toDataURL())")
    )
    return np.asarray(Image.open(BytesIO(b64decode(url.split(",")[1]))).convert("RGBA"))


def to_screen(page, box, x, y):
    """Where an image pixel lies on the stage, when the address holds `box`."""
    stage = page.locator(".stage").first.bounding_box()
    left, top, width, height = box
    scale = min(stage["width"] / width, stage["height"] / height)
    return (
        stage["width"] / 2 + (x - left - width / 2) * scale,
        stage["height"] / 2 + (y - top - height / 2) * scale,
    )


def serious_axe_findings(page):
    page.evaluate(AXE.read_text(encoding="utf-8"))
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then((run) => run.violations)")
    return [
        (violation["id"], [node["html"] for node in violation["nodes"]])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
