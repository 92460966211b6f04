"""How soon the viewer shows the likeness layer and the map, and how soon a search of other slides answers.

    python -m benchmarks.likeness [--slides 50] [--tiles 20000] [--width 384]

One result of 20,000 tiles is opened in headless Chromium, and `--slides` others of `--tiles` each are
searched. The features are made up, as wide as the starter model's, and stored as an analysis stores them.
The default writes 1.4 GB to the temporary folder, and reads it back from the system's file cache.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.viewer import new_page, report
from milscope.catalog.worklist import summarise
from milscope.geometry import Rect
from milscope.settings import Settings
from milscope.slides.content import content_sha256
from milscope_service.ingest.new_slides import add_local_result
from milscope_service.service import Service
from tests.core.results.analyses import lattice, slide_info
from tests.drawing import draw_tissue, write_svs
from tests.pipelines.features.stored_results import clustered_features, with_stored_features
from tests.running_service import running_service
from tests.web.browsing import chromium, open_slide

SHOWN_TILES = 20_000
COLUMNS, TILE_PX = 200, 8
REPEATS = 5

# Milliseconds from a key until the frame after the one in which the selector first matches.
TIME_KEY = """async ([key, selector]) => {
    const started = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - started;
}"""


def add_results(folder: Path, tile_counts: list[int], width: int) -> dict[str, str]:
    """Return the first one's ids."""
    service = Service(Settings(data_dir=folder / "data"))
    pixels = draw_tissue(COLUMNS * TILE_PX, SHOWN_TILES // COLUMNS * TILE_PX)
    slide, added = write_svs(folder / "slide.svs", pixels), []
    for seed, count in enumerate(tile_counts):
        with slide.open("ab") as file:
            file.write(b"\0")  # each slide needs content of its own
        groups = np.random.default_rng(seed).integers(30, size=count)
        analysis = with_stored_features(
            service.folder,
            lattice(COLUMNS, count // COLUMNS + 1, TILE_PX)[:count],
            clustered_features(groups, width, seed, noise=1),
            sha256=content_sha256(slide),
            slide=slide_info(Rect(0, 0, *pixels.shape[1::-1])),
            branches=5,
        )
        added.append(add_local_result(service, slide, analysis, summarise(analysis.result)))
    asyncio.run(service.close())
    return {"id": added[0].job_id, "slide_id": added[0].slide_id}


def peak_megabytes(service) -> float:
    """The most that any of the gateway's decoder processes has held."""
    children = psutil.Process(service.process.pid).children(recursive=True)
    decoders = [child for child in children if "anyio.to_process" in child.cmdline()]
    statuses = [Path(f"/proc/{decoder.pid}/status").read_text() for decoder in decoders]
    return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1000


def time_searches(service, job: dict[str, str], stored_tiles: int) -> None:
    def search(route: str, tile: int) -> float:
        started = time.perf_counter()
        service.http.get(f"/jobs/{job['id']}/{route}", params={"tile": tile}).raise_for_status()
        return 1000 * (time.perf_counter() - started)

    search("likeness", 0)  # as the viewer does first. It also waits for the decoders to start.
    report(f"search of {stored_tiles:,} tiles", [search("similar-tiles", tile) for tile in range(REPEATS)])
    print(f"{'peak memory of the searching process':<40} {peak_megabytes(service):.0f} MB")


def time_views(browser, service, job: dict[str, str]) -> None:
    likeness_ms, map_ms = [], []
    for repeat in range(REPEATS):
        with new_page(browser, service) as page:
            open_slide(page, service, job, at=f"{100 * repeat + 4},404")
            likeness_ms.append(page.evaluate(TIME_KEY, ["s", "[aria-label='Nearest on this slide']"]))
            page.get_by_role("list", name="Nearest on other slides").wait_for(timeout=60_000)
            map_ms.append(page.evaluate(TIME_KEY, ["m", ".tile-plot canvas[width]"]))
    report(f"likeness layer, {SHOWN_TILES:,} tiles", likeness_ms)
    report(f"map, {SHOWN_TILES:,} tiles", map_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slides", type=int, default=50)
    parser.add_argument("--tiles", type=int, default=20_000)
    parser.add_argument("--width", type=int, default=384)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        job = add_results(Path(folder), [SHOWN_TILES] + [options.tiles] * options.slides, options.width)
        with running_service(Path(folder) / "data") as service, chromium() as browser:
            time_searches(service, job, options.slides * options.tiles)
            time_views(browser, service, job)


if __name__ == "__main__":
    main()
