"""Runs `exact` and `fast` over many slides, and prints how far they agree and how quick each is.

python -m benchmarks.fast_agreement SLIDE... --model NAME
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from milscope.results.analysis import Analysis
from milscope.settings import Settings
from milscope_pipelines.analyse.analyser import Analyser
from milscope_pipelines.analyse.requests import AnalysisRequest


def probability_gap(exact: Analysis, fast: Analysis) -> float:
    return max(
        abs(chance - fast.result.probabilities[name]) for name, chance in exact.result.probabilities.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slides", nargs="+", type=Path)
    parser.add_argument("--model", required=True)
    arguments = parser.parse_args()
    runs: dict[str, list[Analysis]] = {"exact": [], "fast": []}
    with tempfile.TemporaryDirectory() as folder:
        data_dir = Path(folder)
        if (models := Settings().data_dir / "models").exists():
            shutil.copytree(models, data_dir / "models")
        analyser = Analyser(Settings(data_dir=data_dir))
        for slide in arguments.slides:
            for precision, analyses in runs.items():
                analyses.append(
                    analyser.analyse(AnalysisRequest(slide, arguments.model, precision=precision))
                )
                shutil.rmtree(data_dir / "features")

    for precision, analyses in runs.items():
        tiles, seconds = np.sum(
            [(each.result.tile_count, each.result.seconds["total"]) for each in analyses], 0
        )
        print(f"{precision}: {tiles:.0f} tiles in {seconds:.0f} s, {tiles / seconds:.0f} a second")
    pairs = list(zip(runs["exact"], runs["fast"], strict=True))
    same = [exact.values("label") == fast.values("label") for exact, fast in pairs]
    changed_calls = sum(exact.result.prediction != fast.result.prediction for exact, fast in pairs)
    given_up = sum(bool(fast.result.provenance.computation.note) for fast in runs["fast"])
    print(f"largest gap in a slide probability: {max(probability_gap(*pair) for pair in pairs):.4f}")
    print(f"tile labels the same: {np.concatenate(same).mean():.2%}, at worst {min(map(np.mean, same)):.2%}")
    print(f"calls that differ: {changed_calls}; slides computed exactly after all: {given_up}")


if __name__ == "__main__":
    main()
