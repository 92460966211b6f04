"""Measures a model on the mosaic cohort's test split, through `milscope predict`.

python -m benchmarks.starter.measure COHORT_FOLDER
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.mosaic_cohort import Mosaic, read_split
from benchmarks.starter.bags import round_mosaic
from milscope.checked_tiles import CheckedTiles
from milscope.results.analysis import Analysis
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_models.slide_model import SlideModel

LESION_SHARES = ((0.01, 0.03), (0.03, 0.1), (0.1, 0.3))
LESION_TILES, NORMAL_TILES = 60, (600, 4000, 20_000)


def predict(mosaics: list[Mosaic], model_name: str) -> list[Analysis]:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "milscope_cli", "predict", "--model", model_name, "--out", out]
        subprocess.run([*command, *(mosaic.path for mosaic in mosaics)], check=True, capture_output=True)
        return [Analysis.load(Path(out) / mosaic.path.stem) for mosaic in mosaics]


def print_figures(mosaics: list[Mosaic], analyses: list[Analysis]) -> None:
    labels, results = np.array([mosaic.label for mosaic in mosaics]), [each.result for each in analyses]
    print(f"slide AUC {roc_auc_score(labels, [result.probabilities['tumour'] for result in results]):.3f}")
    for head in results[0].heads:
        alone = roc_auc_score(labels, [result.heads[head]["tumour"] for result in results])
        print(f"  {head} alone {alone:.3f}")
    truth = np.concatenate([mosaic.is_tumour for mosaic in mosaics])
    scores = np.concatenate(
        [
            mosaic.of_every_patch(np.nan_to_num(each.values("prob_tumour")))
            for mosaic, each in zip(mosaics, analyses, strict=True)
        ]
    )
    print(f"tile average precision {average_precision_score(truth, scores):.3f}")
    for name, patches in (("tumour", scores[truth]), ("normal", scores[~truth])):
        print(f"{name} patches labelled tumour: {(patches > 0.5).mean():.2%}")
    calls = np.array([result.prediction for result in results])
    print(f"no call: {dict(Counter(result.no_call.code for result in results if result.no_call))}")
    print(f"normal slides: {dict(Counter(calls[labels == 0].tolist()))}")
    shares = np.array([mosaic.is_tumour.mean() for mosaic in mosaics])
    for low, high in LESION_SHARES:
        chosen = calls[(low <= shares) & (shares < high)]
        print(f"lesions of {low:.0%} to {high:.0%}: {dict(Counter(chosen.tolist()))}")


def print_diluted(mosaics: list[Mosaic], model: SlideModel) -> None:
    """Call one lesion among ever more normal patches, and those patches without it."""
    rng = np.random.default_rng(0)
    features = np.concatenate([mosaic.features for mosaic in mosaics])
    is_tumour = np.concatenate([mosaic.is_tumour[: len(mosaic.features)] for mosaic in mosaics])
    for count in NORMAL_TILES:
        tiles = CheckedTiles.unchecked(round_mosaic(count + LESION_TILES))
        for lesion_tiles in (LESION_TILES, 0):
            calls = []
            for _ in range(20):
                lesion = rng.choice(np.flatnonzero(is_tumour), lesion_tiles)
                normal = rng.choice(np.flatnonzero(~is_tumour), count + LESION_TILES - lesion_tiles)
                calls.append(model.predict(features[np.r_[lesion, normal]], tiles).call)
            print(f"{lesion_tiles} tumour patches among {count:,}: {dict(Counter(calls))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--model", default="lymph-node")
    arguments = parser.parse_args()
    model = SlideModel.load(ModelStore(DataFolder(Settings().data_dir)).path(arguments.model))
    mosaics = read_split(arguments.cohort, "test", model.card.features)
    analyses = predict(mosaics, arguments.model)
    print_figures(mosaics, analyses)
    print_diluted(mosaics, model)


if __name__ == "__main__":
    main()
