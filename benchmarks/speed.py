"""Times `milscope predict` and a plain OpenSlide and PyTorch loop in turn on one slide.

    python -m benchmarks.speed SLIDE [--checkpoint ACMIL.pth] [--encoders resnet18 vit-s] [--runs 3]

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
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.fast_agreement import probability_gap
from milscope.results.analysis import Analysis


@dataclass(frozen=True)
class Run:
    tiles_per_second: float
    peak_mb: float
    analysis: Analysis | None = None


def run_watched(*arguments: object) -> tuple[str, float]:
    """Run Python; return what it printed, and the peak in MB of its processes' memory together."""
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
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
    options = ["--model", model, "--precision", precision, "--out", work / "out"]
    _, peak_mb = run_watched("-m", "milscope_cli", "predict", slide, *options)
    analysis = Analysis.load(work / "out" / slide.stem)
    return Run(analysis.result.tile_count / analysis.result.seconds["total"], peak_mb, analysis)


def run_plain(slide: Path, model: Analysis, work: Path) -> Run:
    encoder, tiles = model.card.features.encoder.name, work / "out" / slide.stem / "tiles.npz"
    printed, peak_mb = run_watched("-m", "benchmarks.plain_loop", slide, encoder, tiles)
    return Run(float(printed), peak_mb)


def print_table(model: str, runs: dict[str, list[Run]]) -> None:
    plain_rate = median(run.tiles_per_second for run in runs["plain"])
    for name, timed in runs.items():
        rates = [run.tiles_per_second for run in timed]
        results = [run.analysis.result for run in timed if run.analysis]
        stages = ", ".join(
            f"{stage} {median(result.seconds[stage] for result in results):.1f}"
            for stage in (results[0].seconds if results else ())
        )
        print(
            f"| {model} | {name} | {median(rates):.0f} ({min(rates):.0f} to {max(rates):.0f}) "
            f"| {median(rates) / plain_rate:.2f} | {max(run.peak_mb for run in timed):.0f} | {stages} |",
            flush=True,
        )


def print_agreement(exact: Analysis, fast: Analysis) -> None:
    print(
        f"fast against exact: probabilities within {probability_gap(exact, fast):.4f}, "
        f"{np.mean(exact.values('label') == fast.values('label')):.1%} of labels the same; "
        f"{fast.result.provenance.computation}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument(
        "--checkpoint", type=Path, help="a three-class ACMIL for ResNet-18; else a random head"
    )
    parser.add_argument("--encoders", nargs="+", choices=["resnet18", "vit-s"], default=["resnet18", "vit-s"])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["MILSCOPE_DATA_DIR"] = str(work / "data")
        for model in arguments.encoders:
            run_watched("-m", "benchmarks.speed_models", model, work, *filter(None, [arguments.checkpoint]))
            runs: dict[str, list[Run]] = {"plain": [], "exact": [], "fast": []}
            for _ in range(arguments.runs):
                exact, fast = (run_milscope(arguments.slide, model, each, work) for each in ("exact", "fast"))
                runs["exact"].append(exact)
                runs["fast"].append(fast)
                runs["plain"].append(run_plain(arguments.slide, exact.analysis, work))
            print("| Encoder | Path | Tiles/s | Ratio | Peak MB | Seconds |")
            print_table(model, runs)
            print_agreement(exact.analysis, fast.analysis)


if __name__ == "__main__":
    main()
