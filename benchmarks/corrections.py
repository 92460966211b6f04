"""What 300 answers from truth.csv add to the tile average precision on the mosaic cohort's test split.

python -m benchmarks.corrections COHORT FEATURES    (FEATURES holds `milscope embed`'s .h5 file of each slide)
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.mosaic_cohort import Mosaic, read_split
from benchmarks.starter.patches import PATCH_PX, PATCH_UM
from milscope.annotations.review import candidates, review_order, tile_doubts
from milscope.results.tile_map import NO_LABEL
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_models.encoders.loading import describe_encoder
from milscope_models.heads.learning.tile_pool import LabelledBag
from milscope_models.slide_model import Prediction, SlideModel
from milscope_models.training.fit import fit_model

ANSWERS = 300
CLASSES = ["normal", "tumour"]
Chosen = list[tuple[int, int]]  # positions of a slide and of its tile


def fit(train: list[Mosaic], answered: Chosen, options: TrainingOptions) -> SlideModel:
    labels = [np.full(len(mosaic.features), NO_LABEL) for mosaic in train]
    for slide, tile in answered:
        labels[slide][tile] = train[slide].is_tumour[tile]
    bags = [
        LabelledBag(mosaic.features, CLASSES[mosaic.label], tile_labels=own)
        for mosaic, own in zip(train, labels, strict=True)
    ]
    spec = FeatureSpec(encoder=describe_encoder("resnet18"), tile_um=PATCH_UM, tile_px=PATCH_PX)
    card = ModelCard(name="corrections", classes=CLASSES, negative_class=CLASSES[0], features=spec)
    return fit_model(card, bags, options).model


def tile_probabilities(prediction: Prediction) -> NDArray[np.float32]:
    return np.column_stack([each.values for each in prediction.maps if each.scale == "probability"])


def from_the_queue(model: SlideModel, train: list[Mosaic]) -> Chosen:
    """As on the service, a normal slide offers no tile."""
    slides = []
    for mosaic in train:
        doubts = tile_doubts(mosaic.tiles, tile_probabilities(model.predict(mosaic.features)), mosaic.label)
        slides.append(candidates(doubts, np.full(len(doubts), bool(mosaic.label)), 0, ANSWERS))
    return review_order(slides, ANSWERS)


def at_random(train: list[Mosaic], seed: int) -> Chosen:
    """From the same slides as the queue's, since a normal slide's label answers for its tiles."""
    tiles = [(slide, tile) for slide, it in enumerate(train) if it.label for tile in range(len(it.features))]
    return [tiles[index] for index in np.random.default_rng(seed).choice(len(tiles), ANSWERS, replace=False)]


def score(model: SlideModel, test: list[Mosaic]) -> tuple[float, float]:
    """Tile average precision, and slide AUC."""
    predictions = [model.predict(mosaic.features) for mosaic in test]
    tile_scores = [
        mosaic.of_every_patch(tile_probabilities(prediction)[:, 1])
        for mosaic, prediction in zip(test, predictions, strict=True)
    ]
    is_tumour = np.concatenate([mosaic.is_tumour for mosaic in test])
    slide_scores = [prediction.outcome.probabilities["tumour"] for prediction in predictions]
    return (
        average_precision_score(is_tumour, np.concatenate(tile_scores)),
        roc_auc_score([mosaic.label for mosaic in test], slide_scores),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("features", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--heads", nargs="+", default=["targetedmil"], help="TargetedMIL gives the tile map.")
    arguments = parser.parse_args()
    train, test = (read_split(arguments.cohort, split, arguments.features) for split in ("train", "test"))
    print("| Seed | Answers | Tumour among them | Tile AP | Slide AUC |\n|---|---|---|---|---|")
    for seed in arguments.seeds:
        options = TrainingOptions(seed=seed, heads=arguments.heads)
        first = fit(train, [], options)
        runs = {"none": [], "from the queue": from_the_queue(first, train), "random": at_random(train, seed)}
        for name, answered in runs.items():
            precision, auc = score(fit(train, answered, options) if answered else first, test)
            tumour = sum(train[slide].is_tumour[tile] for slide, tile in answered)
            print(f"| {seed} | {name} | {tumour} | {precision:.3f} | {auc:.3f} |", flush=True)


if __name__ == "__main__":
    main()
