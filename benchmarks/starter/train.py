"""Trains the starter model, `lymph-node`, from bags of PatchCamelyon patches.

python -m benchmarks.starter.train pcam-train.zip --cache /tmp/starter-features
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from milscope_models.training.loop import run_epochs
from numpy.typing import NDArray
from torch import Tensor

from benchmarks.starter.bags import BagShape, PatchPool, fixed_bags, fresh_bags, stain_groups
from benchmarks.starter.card import starter_card
from benchmarks.starter.patches import read_patches, view_features
from milscope.schemas.training import TrainingOptions
from milscope.storage.model_store import SHIPPED_MODELS
from milscope_models.slide_model import SlideModel
from milscope_models.training.bags import LabelledBag, sample_tiles
from milscope_models.training.calibrating import calibrate_model
from milscope_models.training.fit import learners_of, untrained_model
from milscope_models.training.tissue_memory import remember_tissue

VIEWS = 8
OPTIONS = TrainingOptions(
    acmil_epochs=8,
    mask_probability=0,  # it would hide the whole of a small lesion
    members=5,
    alpha=10_000,
    targetedmil_epochs=16,
    targetedmil_learning_rate=1e-3,
    targetedmil_weight_decay=1,
    warm_up_share=0.07,
)
# For each head: its bags' shape, the bags in an epoch, and the bags in a batch.
REGIMES = {
    "acmil": (BagShape((24, 192), (0.02, 0.25)), 1200, 1),
    "targetedmil": (BagShape((6, 24), (0.04, 0.25)), 8000, 64),
}
EPOCH_CHOICE_SHAPE = BagShape((32, 96), (0.01, 0.05))
# Validation patches share slides with training ones, and a new patient's normal tissue fools the model more
# often. So in calibration any bag may hold look-alikes, up to half the share of the smallest lesion.
CALIBRATION_SHAPE = BagShape((32, 16_000), (0.01, 0.25), mimic_share=0.005)
TOP_EXPONENT = (
    0.375  # not left to the calibration, whose large bags repeat patches and so flatter the maximum
)
FALSE_TILE_SHARE = 0.003


def pool_of(
    features: NDArray[np.float32], is_tumour: NDArray[np.bool_], chosen: NDArray[np.bool_]
) -> PatchPool:
    return PatchPool(features, np.flatnonzero(chosen & ~is_tumour), np.flatnonzero(chosen & is_tumour))


def slide_like_pools(
    features: NDArray[np.float32],
    is_tumour: NDArray[np.bool_],
    groups: NDArray[np.int32],
    held: NDArray[np.bool_],
) -> list[PatchPool]:
    """Pools of one view of a few stain groups each. They differ as slides do, which large bags cannot
    average away: without that, the calibration would take any small excess of suspect tiles for tumour."""
    rng, pools = np.random.default_rng(0), []
    while len(pools) < 50:
        chosen = rng.choice(np.unique(groups[held]), rng.integers(1, 7), replace=False)
        view = rng.integers(len(features))
        pool = pool_of(features[view : view + 1], is_tumour, np.isin(groups, chosen))
        if len(pool.tumour) >= 20 and len(pool.normal) >= 100:
            pools.append(pool)
    return pools


@torch.no_grad()
def set_tile_threshold(model: SlideModel, bags: list[LabelledBag]) -> None:
    """Small bags are far richer in tumour than slides. Shift the tile logits to suit normal bags instead."""
    normal_tiles = sample_tiles([bag for bag in bags if bag.label == 0], 50_000)
    threshold = model.summarise(normal_tiles.numpy()).tile_logits[:, 1].quantile(1 - FALSE_TILE_SHARE)
    for scorer in model.network.scorers:
        scorer.classifier.bias -= threshold


@torch.no_grad()
def whitening_of(standardised: Tensor) -> Tensor:
    """Weakens the few directions, stain among them, that dominate the features."""
    variances, axes = torch.linalg.eigh(standardised.T.cov())
    whitening: Tensor = (axes * (variances + 0.3).rsqrt()) @ axes.T
    return whitening


def train_heads(model: SlideModel, training: PatchPool, validation: PatchPool, whitening: Tensor) -> None:
    """Train on whitened features, then fold the whitening into each head's first layer."""
    whitened = (model.network.standardise(torch.from_numpy(training.features)) @ whitening).numpy()
    training = replace(training, features=whitened, jitter=0.7)
    choosing = fixed_bags([replace(validation, features=whitened)], EPOCH_CHOICE_SHAPE, 1500)
    for learner in learners_of(model.network, OPTIONS):
        shape, epoch_bags, batch_bags = REGIMES[learner.head]
        bags = fresh_bags(training, shape, epoch_bags, seed=learner.member)
        curve = run_epochs(replace(learner, batch_bags=batch_bags), bags, choosing, torch.nn.Identity())
        print(curve.head, curve.member, "validation AUC", np.round(curve.validation_auc, 3), flush=True)
    for name, weight in model.network.state_dict().items():
        if name.endswith(("reduce.0.weight", "encoder.0.weight")):
            weight.copy_(weight @ whitening)


def train(archive: Path, cache: Path) -> SlideModel:
    pixels, is_tumour = read_patches(archive)
    groups = stain_groups(pixels)
    held = groups % 5 == 0
    card = starter_card(training_patches=int((~held).sum()), validation_patches=int(held.sum()))
    features = np.stack([view_features(pixels, view, card.features, cache) for view in range(VIEWS)])
    training, validation = pool_of(features, is_tumour, ~held), pool_of(features, is_tumour, held)

    torch.manual_seed(OPTIONS.seed)
    tiles = sample_tiles(fresh_bags(training, BagShape((300, 300), (0.3, 0.7)), 100, seed=0), 30_000)
    model = untrained_model(card, tiles, OPTIONS)
    train_heads(model, training, validation, whitening_of(model.network.standardise(tiles)))

    pools = slide_like_pools(features, is_tumour, groups, held)
    set_tile_threshold(model, fixed_bags(pools, replace(CALIBRATION_SHAPE, mimic_share=0), 500))
    calibrating = fixed_bags(pools, CALIBRATION_SHAPE, 500)
    model = calibrate_model(model, calibrating, paste=False, top_exponents=[TOP_EXPONENT])
    model = remember_tissue(model, tiles, calibrating)
    model.network.half().float()  # such weights are stored in half the bytes
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patches", type=Path, help="a zip of 96 px JPEG patches under normal/ and tumour/")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for these patches' features")
    parser.add_argument("--out", type=Path, default=SHIPPED_MODELS / "lymph-node")
    arguments = parser.parse_args()
    for folder in (arguments.cache, arguments.out):
        folder.mkdir(parents=True, exist_ok=True)
    train(arguments.patches, arguments.cache).save(arguments.out)


if __name__ == "__main__":
    main()
