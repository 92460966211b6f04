"""How soon the viewer shows a slide, and how soon it answers a change of layer or threshold.

    python -m benchmarks.viewer SLIDE

The slide is analysed in 128 µm tiles with the tests' tiny model, and opened in headless Chromium with
no GPU. Each opening has a browser with an empty cache, and the service has no cache of pictures.
The changes are timed again with each tile split into sixteen.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from tests.running_service import running_service
from tests.tiny_encoder import save_tiny_encoder
from tests.tiny_model import save_tiny_model
from tests.web.browsing import chromium, open_slide, sign_in, slide_link

WINDOW = {"width": 1440, "height": 900}
OPENINGS = 5
SPLITS = (1, 4)

# Milliseconds from the start of navigation until a canvas has something in its middle row.
WATCH_OPENING = """
const whenDrawn = (selector) => new Promise(function look(done) {
    const canvas = document.querySelector(selector);
    const row = canvas?.width && canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1);
    if (row?.data?.some(Boolean)) setTimeout(() => done(performance.now()));
    else requestAnimationFrame(() => look(done));
});
const tissue = ".openseadragon-canvas:not(.navigator *) canvas:not(.overlay)";
window.opening = Promise.all([whenDrawn(tissue), whenDrawn(".overlay")]);
"""

# Has the page see each tile as split × split smaller ones, with the same values.
SPLIT_TILES = """
const parse = Response.prototype.json;
Response.prototype.json = async function () {
    const tiles = await parse.call(this);
    if (!this.url.endsWith("tiles.json")) return tiles;
    const [width, height] = [tiles.width / split, tiles.height / split];
    const parts = [...Array(split ** 2).keys()];
    for (const name in tiles.values) tiles.values[name] = parts.flatMap(() => tiles.values[name]);
    const x = parts.flatMap((part) => tiles.x.map((x) => x + (part % split) * width));
    const y = parts.flatMap((part) => tiles.y.map((y) => y + Math.floor(part / split) * height));
    return {...tiles, count: x.length, width, height, x, y};
};
"""

# Milliseconds from each input until the frame that shows it has been painted.
TIME_CHANGES = """async () => {
    const overlay = document.querySelector(".overlay");
    const time = async (act) => {
        const before = overlay.toDataURL();
        await new Promise((done) => setTimeout(done, 300));
        const started = performance.now();
        act();
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        const took = performance.now() - started;
        if (overlay.toDataURL() === before) throw new Error("the overlay has not changed");
        return took;
    };
    const [layers, thresholds] = [[], []];
    const radios = [...document.querySelectorAll(".layer-bar input")];
    for (const radio of [...radios.slice(1), radios[0]]) layers.push(await time(() => radio.click()));
    const slider = document.querySelector(".ramp input");
    for (let step = 0; step < 10; step++) {
        slider.value = step % 2 ? 0.01 : 1;
        thresholds.push(await time(() => slider.dispatchEvent(new Event("input"))));
    }
    return [layers, thresholds];
}"""


def report(what: str, times_ms: list[float]) -> None:
    print(f"{what:<40} median {statistics.median(times_ms):5.0f} ms, slowest {max(times_ms):5.0f} ms")


def new_page(browser, service):
    page = browser.new_page(viewport=WINDOW)
    sign_in(page.context, service)
    return page


def time_openings(browser, service, job: dict) -> None:
    times_ms = []
    for _ in range(OPENINGS):
        with new_page(browser, service) as page:
            page.add_init_script(WATCH_OPENING)
            page.goto(slide_link(service, job))
            times_ms.append(page.evaluate("window.opening"))
    report("first picture", [tissue for tissue, _ in times_ms])
    report("first overlay", [overlay for _, overlay in times_ms])


def time_changes(browser, service, job: dict, split: int) -> None:
    count = job["result"]["tile_count"] * split**2
    with new_page(browser, service) as page:
        page.add_init_script(f"const split = {split};{SPLIT_TILES}")
        open_slide(page, service, job)
        layers, thresholds = page.evaluate(TIME_CHANGES)
    report(f"change of layer, {count:,} tiles", layers)
    report(f"change of threshold, {count:,} tiles", thresholds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    slide = parser.parse_args().slide.resolve()
    with tempfile.TemporaryDirectory() as encoder, tempfile.TemporaryDirectory() as data_dir:
        save_tiny_model(Path(data_dir), save_tiny_encoder(Path(encoder)), tile_um=128, branches=5)
        with running_service(data_dir, slide_folders=slide.parent) as service, chromium() as browser:
            accepted = service.http.post("/slides/register", json={"path": str(slide), "model": "tiny"})
            job_url = f"/jobs/{accepted.raise_for_status().json()['job_id']}"
            service.http.get(f"{job_url}/events", timeout=None)  # the stream ends with the job
            job = service.http.get(job_url).json()
            time_openings(browser, service, job)
            for split in SPLITS:
                time_changes(browser, service, job, split)


if __name__ == "__main__":
    main()
