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
from milscope.checked_tiles import CheckedTiles
from milscope.results.analysis import Analysis
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_models.slide_model import SlideModel

LESION_SHARES = ((0.01, 0.03), (0.03, 0.1), (0.1, 0.3))
LARGE_LESION_SHARE = 0.1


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


def print_pasted(mosaics: list[Mosaic], analyses: list[Analysis], model: SlideModel) -> None:
    """Slides pasted on one lattice have the tiles of their parts, so their features are joined here."""
    rng = np.random.default_rng(0)
    normal = [index for index, mosaic in enumerate(mosaics) if mosaic.label == 0]
    large = [index for index, mosaic in enumerate(mosaics) if mosaic.is_tumour.mean() >= LARGE_LESION_SHARE]
    for lesions in (0, 1):
        calls = []
        for _ in range(20):
            parts = [*rng.choice(normal, 10 - lesions, replace=False), *rng.choice(large, lesions)]
            features = np.concatenate([mosaics[part].features for part in parts])
            checked = CheckedTiles.joined([CheckedTiles.unchecked(analyses[part].tiles) for part in parts])
            calls.append(model.predict(features, checked).call)
        print(f"ten pasted, {lesions} with a large lesion: {dict(Counter(calls))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--model", default="lymph-node")
    arguments = parser.parse_args()
    model = SlideModel.load(ModelStore(DataFolder(Settings().data_dir)).path(arguments.model))
    mosaics = read_split(arguments.cohort, "test", model.card.features)
    analyses = predict(mosaics, arguments.model)
    print_figures(mosaics, analyses)
    print_pasted(mosaics, analyses, model)


if __name__ == "__main__":
    main()
