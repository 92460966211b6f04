"""Times `milscope predict` and a plain OpenSlide and PyTorch loop in turn on one slide.

    python -m benchmarks.speed SLIDE [--models lymph-node resnet18 compact vit-s] [--lazyslide PYTHON]

A model is an installed one, or one of resnet18, vit-s and compact (as a distilled copy), with random weights.
The plain loop and LazySlide run ResNet-18 on tiles of 128 µm, and speeds are compared by area.
Every run starts a new process and finds no stored features. The first also compiles the encoder,
which, like building the plain loop's network, happens before the slide is opened.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.fast_agreement import probability_gap
from milscope.gpus import has_nvidia_tools
from milscope.results.analysis import Analysis
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder

RANDOM_MODELS = ("resnet18", "vit-s", "compact")
PLAIN = "plain loop", ""


@dataclass(frozen=True)
class Run:
    tiles_per_second: float
    tile_um: float
    peak_mb: float
    analysis: Analysis | None = None

    @property
    def mm2_per_second(self) -> float:
        return self.tiles_per_second * (self.tile_um / 1000) ** 2


def run_watched(*arguments: object, python: str = sys.executable) -> tuple[str, float]:
    """Run Python; return what it printed, and the peak in MB of its processes' memory together."""
    process = psutil.Popen([python, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    peak_bytes = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(process.returncode)
    return process.stdout.read(), peak_bytes / 1e6


def run_milscope(slide: Path, model: str, precision: str, work: Path) -> Run:
    shutil.rmtree(work / "data" / "features", ignore_errors=True)
    options = "--model", model, "--precision", precision, "--out", work / "out"
    _, peak_mb = run_watched("-m", "milscope_cli", "predict", slide, *options)
    analysis = Analysis.load(work / "out" / slide.stem)
    result, tile_um = analysis.result, analysis.card.features.slide_tile_um()
    return Run(result.tile_count / result.seconds["total"], tile_um, peak_mb, analysis)


def run_loop(module: str, *arguments: object, python: str = sys.executable) -> Run:
    printed, peak_mb = run_watched("-m", f"benchmarks.{module}", *arguments, python=python)
    return Run(float(printed.split()[-1]), 128, peak_mb)


def print_table(runs: dict[tuple[str, str], list[Run]]) -> None:
    areas = {name: median(run.mm2_per_second for run in timed) for name, timed in runs.items()}
    print("| Model | Precision | Tiles/s (range) | mm²/s | Times the loop | Peak MB | Seconds |")
    print("|---" * 7 + "|")
    for name, timed in runs.items():
        rates = [run.tiles_per_second for run in timed]
        results = [run.analysis.result for run in timed if run.analysis]
        stages = ", ".join(
            f"{stage} {median(result.seconds.get(stage, 0) for result in results):.1f}"
            for stage in (results[0].seconds if results else ())
        )
        print(
            f"| {' | '.join(name)} | {median(rates):.0f} ({min(rates):.0f} to {max(rates):.0f}) "
            f"| {areas[name]:.2f} | {areas[name] / areas[PLAIN]:.1f} "
            f"| {max(run.peak_mb for run in timed):.0f} | {stages} |"
        )
    if (copy := areas.get(("compact", "exact"))) and (original := areas.get(("resnet18", "exact"))):
        print(f"A distilled copy is {copy / original:.1f} times as fast as ResNet-18.")


def print_agreement(exact: Analysis, fast: Analysis) -> None:
    print(
        f"{exact.card.name}, fast against exact: probabilities within {probability_gap(exact, fast):.4f}, "
        f"{np.mean(exact.values('label') == fast.values('label')):.1%} of labels the same; "
        f"{fast.result.provenance.computation}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--models", nargs="+", default=["lymph-node", "compact", "resnet18"])
    parser.add_argument("--checkpoint", type=Path, help="a three-class ACMIL for resnet18")
    parser.add_argument("--lazyslide", metavar="PYTHON", help="a Python that has LazySlide, to time that too")
    parser.add_argument("--plain", default="resnet18", help="the plain loop's network, as timm names it")
    parser.add_argument("--loop-tiles", type=int, default=36_000 if has_nvidia_tools() else 1200)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if (installed := DataFolder(Settings().data_dir).models).exists():
            shutil.copytree(installed, work / "data" / "models", symlinks=True)
        os.environ["MILSCOPE_DATA_DIR"] = str(work / "data")
        for model in set(arguments.models) & set(RANDOM_MODELS):
            run_watched("-m", "benchmarks.speed_models", model, work, *filter(None, [arguments.checkpoint]))

        runs: dict[tuple[str, str], list[Run]] = defaultdict(list)
        for _ in range(arguments.runs):
            for model in arguments.models:
                runs[model, "exact"].append(exact := run_milscope(arguments.slide, model, "exact", work))
                assert exact.analysis
                if not exact.analysis.card.features.encoder.is_compact:  # for which fast is exact
                    runs[model, "fast"].append(fast := run_milscope(arguments.slide, model, "fast", work))
                    assert fast.analysis
                    print_agreement(exact.analysis, fast.analysis)
            loop = arguments.slide, arguments.plain, arguments.loop_tiles
            runs[PLAIN].append(run_loop("plain_loop", *loop, work / "out" / arguments.slide.stem))
            if arguments.lazyslide:
                runs["LazySlide", ""].append(run_loop("speed_lazyslide", *loop, python=arguments.lazyslide))
        print_table(runs)


if __name__ == "__main__":
    main()
