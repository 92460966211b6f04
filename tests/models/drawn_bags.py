"""Bags of random features in which each kind of lesion shifts a feature of its own."""

import numpy as np

from milscope.schemas.training import TrainingOptions
from milscope_models.training.bags import LabelledBag

WIDTH, LESION_TILES = 12, 4
QUICK = TrainingOptions(
    device="cpu",
    branches=2,
    top_k=2,
    acmil_epochs=4,
    acmil_learning_rate=2e-3,
    members=2,
    targetedmil_epochs=10,
    targetedmil_learning_rate=3e-3,
)


def draw_bag(rng, lesions=(), tiles=40):
    """The first four tiles are of the first lesion, the next four of the second."""
    features = rng.normal(size=(tiles, WIDTH)).astype(np.float32)
    for position, kind in enumerate(lesions):
        features[position * LESION_TILES : (position + 1) * LESION_TILES, kind] += 7
    return features


def draw_cohort(lesions_by_label, per_class, seed):
    rng = np.random.default_rng(seed)
    return [
        LabelledBag(draw_bag(rng, lesions), label)
        for label, lesions in enumerate(lesions_by_label)
        for _ in range(per_class)
    ]
