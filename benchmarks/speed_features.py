"""Times each of milscope's features through each interface, on a small input and on one ten times its size.

    python -m benchmarks.speed_features PATCHES [--only WORD ...] [--sizes 1 10] [--cpu]

It makes its own slides, uses the starter model, and prints the table of docs/performance.md.
Each cell is one run. A command starts a new process; the library, the service and the browser are warm.
"""

import argparse
import itertools
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import milscope
from benchmarks.speed_interfaces import Browser, Command, Inputs, Library, PythonClient, Rest
from benchmarks.starter.patches import GLASS, PATCH_PX, PATCH_UM, read_patches
from tests.drawing import write_svs
from tests.running_service import RunningService, running_service
from tests.web.browsing import WINDOW, chromium, sign_in

COHORT_TILES = 36  # of each of a cohort's slides
SLIDE_TILES, COHORT_SLIDES, REGIONS = 1000, 8, 100  # of the small inputs
_numbers = itertools.count()


def new_copies(slides: list[Path]) -> list[Path]:
    """Copy slides, with a few more bytes at their ends, so that no stored features are found for them."""
    folder = slides[0].parent.parent / f"copies-{(number := next(_numbers))}"
    folder.mkdir()
    for slide in slides:
        (folder / f"{number}-{slide.name}").write_bytes(slide.read_bytes() + f"{number}".encode())
    return sorted(folder.iterdir())


def with_new_name(inputs: Inputs) -> tuple[Inputs, str]:
    return inputs, f"model-{next(_numbers)}"


@dataclass(frozen=True)
class Feature:
    title: str
    small_size: int
    unit: str
    method: str
    arguments: Callable[[Inputs], tuple] = lambda inputs: (inputs,)  # making them is not timed


FEATURES = (
    Feature("Analyse a slide", SLIDE_TILES, "tiles", "analyse", lambda given: (new_copies([given.slide]),)),
    Feature(
        "Analyse many slides",
        COHORT_SLIDES,
        "slides",
        "analyse",
        lambda given: (new_copies(sorted(given.folder.glob("*.svs"))),),
    ),
    Feature("Analyse feature files", COHORT_SLIDES, "files", "analyse_features"),
    Feature("Embed a slide", SLIDE_TILES, "tiles", "embed", lambda given: (*new_copies([given.slide]),)),
    Feature("Open a result", SLIDE_TILES, "tiles", "view"),
    Feature("Export a report and GeoJSON", SLIDE_TILES, "tiles", "export"),
    Feature("Save and read annotations", REGIONS, "regions", "annotate"),
    Feature("Evaluate", COHORT_SLIDES, "slides", "evaluate", with_new_name),
    Feature("Train", COHORT_SLIDES, "slides", "train", with_new_name),
    Feature("Distil", COHORT_SLIDES, "slides", "distil", with_new_name),
)


class Mosaics:
    """Makes slides of real patches, since the starter model would assess no drawn tissue."""

    def __init__(self, archive: Path) -> None:
        self._patches, self._is_tumour = read_patches(archive)
        self._rng = np.random.default_rng(0)

    def write_slide(self, path: Path, tile_count: int, has_lesion: bool = True) -> Path:
        side = round(math.sqrt(tile_count))
        chosen = self._rng.choice(np.flatnonzero(~self._is_tumour), (side, side))
        if has_lesion:
            lesion = chosen[: side // 3, : side // 3]
            lesion[:] = self._rng.choice(np.flatnonzero(self._is_tumour), lesion.shape)
        tissue = self._patches[chosen].swapaxes(1, 2).reshape(side * PATCH_PX, -1, 3)
        pixels = np.pad(tissue, ((PATCH_PX,), (PATCH_PX,), (0,)), constant_values=GLASS)
        path.parent.mkdir(parents=True, exist_ok=True)
        return write_svs(path, pixels, PATCH_UM / PATCH_PX, downsamples=(1, 4, 16))

    def write_cohort(self, folder: Path, count: int) -> Path:
        """Every second slide has a lesion. Returns their table."""
        rows = ["slide,label"]
        for number in range(count):
            slide = self.write_slide(folder / f"case-{count}-{number:03}.svs", COHORT_TILES, number % 2 == 1)
            rows.append(f"{slide.name},{'tumour' if number % 2 else 'normal'}")
        (folder / "labels.csv").write_text("\n".join(rows))
        return folder / "labels.csv"


def draw_regions(count: int) -> dict:
    """Circles of 100 points each."""
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    ring = 30 * np.column_stack([np.cos(angles), np.sin(angles)])[[*range(100), 0]]
    centres = np.random.default_rng(0).uniform(100, 3000, (count, 2))
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [(ring + centre).round(1).tolist()]},
            "properties": {"classification": {"name": "tumour"}},
        }
        for centre in centres
    ]
    return {"type": "FeatureCollection", "features": features}


def prepare(folder: Path, times: int, mosaics: Mosaics, service: RunningService) -> Inputs:
    slide = mosaics.write_slide(folder / "slide" / f"slide-{times}.svs", times * SLIDE_TILES)
    table = mosaics.write_cohort(folder / "cohort", times * COHORT_SLIDES)
    job, *_ = Rest(service).analyse([slide, *table.parent.glob("*.svs")])
    milscope.predict(slide, out=folder / "results", progress=False)
    milscope.embed([table.parent], model="lymph-node", out=folder / "features", progress=False)
    return Inputs(
        slide=slide,
        folder=table.parent,
        table=table,
        feature_files=folder / "features",
        regions=draw_regions(times * REGIONS),
        result_folder=folder / "results" / slide.stem,
        job=job,
        cohort=service.add_cohort(table.read_bytes(), name=folder.name),
    )


def cpu_seconds() -> float:
    """The CPU time so far of this process and all below it, whether they have ended or not."""
    seconds, own = 0.0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def time_cell(feature: Feature, interface: object, sizes: list[Inputs], clock: Callable[[], float]) -> str:
    if not (work := getattr(interface, feature.method, None)):
        return ""
    seconds = []
    for inputs in sizes:
        arguments, started = feature.arguments(inputs), clock()
        work(*arguments)
        seconds.append(clock() - started)
    return " / ".join(f"{each:.{2 if each < 1 else 1}f}" for each in seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patches", type=Path, help="a zip of PatchCamelyon patches, such as pcam-test.zip")
    parser.add_argument("--only", nargs="+", default=[""], help="time the rows with one of these words")
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=[1, 10], help="as multiples of the small input"
    )
    parser.add_argument("--cpu", action="store_true", help="count CPU time, which suits a busy machine")
    options = parser.parse_args()
    clock = cpu_seconds if options.cpu else time.perf_counter
    started = clock()
    with tempfile.TemporaryDirectory() as folder:
        work, mosaics = Path(folder), Mosaics(options.patches)
        os.environ["MILSCOPE_DATA_DIR"] = str(work / "data")
        with running_service(work / "data") as service, chromium() as browser:
            sizes = [prepare(work / f"times-{times}", times, mosaics, service) for times in options.sizes]
            page = browser.new_page(viewport=WINDOW)
            page.set_default_timeout(600_000)
            sign_in(page.context, service)
            interfaces = {
                "Command": Command(work / "command"),
                "Library": Library(work / "library"),
                "REST": Rest(service),
                "Client": PythonClient(service, work),
                "Browser": Browser(service, page),
            }
            print(f"| Seconds | Small input | {' | '.join(interfaces)} |")
            print("|---" * (2 + len(interfaces)) + "|")
            for feature in FEATURES:
                if any(word.lower() in feature.title.lower() for word in options.only):
                    cells = [time_cell(feature, interface, sizes, clock) for interface in interfaces.values()]
                    size = f"{feature.small_size:,} {feature.unit}"
                    print(f"| {' | '.join([feature.title, size, *cells])} |", flush=True)
                    page.goto("about:blank")  # an open page goes on asking the service
    print(f"The benchmark took {clock() - started:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    main()
