"""Bags of random features in which each kind of lesion shifts a feature of its own."""

import numpy as np

from milscope.results.tile_map import find_map
from milscope.schemas.training import TrainingOptions
from milscope_models.heads.learning.tile_pool import LabelledBag

WIDTH, LESION_TILES = 12, 4
TWO_CLASSES = {"normal": (), "tumour": (0,)}
QUICK = TrainingOptions(device="cpu", branches=2, epochs=8, targetedmil_epochs=16)


def draw_bag(rng, lesions=(), tiles=40):
    """The first four tiles are of the first lesion, the next four of the second."""
    features = rng.normal(size=(tiles, WIDTH)).astype(np.float32)
    for position, kind in enumerate(lesions):
        features[position * LESION_TILES : (position + 1) * LESION_TILES, kind] += 7
    return features


def draw_cohort(lesions_by_class, per_class, seed, tiles=40):
    rng = np.random.default_rng(seed)
    return [
        LabelledBag(draw_bag(rng, lesions, tiles), name)
        for name, lesions in lesions_by_class.items()
        for _ in range(per_class)
    ]


def values_of(prediction, name):
    return find_map(prediction.maps, name).values
