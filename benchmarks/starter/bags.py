"""Bags of patches. A patch's label decides which bags it may join; training sees only the bag's label."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from benchmarks.starter.patches import Pixels, optical_density
from milscope_models.training.bags import LabelledBag

STAIN_GROUPS = 70


def stain_groups(pixels: Pixels) -> NDArray[np.int32]:
    """Patches of like colour. The patches do not name their slides, and this is the nearest thing."""
    density = optical_density(pixels[:, ::3, ::3]).reshape(len(pixels), -1, 3)
    is_stained = (density.sum(2, keepdims=True) > 0.6) + 1e-3
    mean = (density * is_stained).sum(1) / is_stained.sum(1)
    colours = np.c_[mean[:, [0, 2]] / mean.sum(1, keepdims=True), np.log(mean.sum(1))]
    clusters = KMeans(STAIN_GROUPS, n_init=1, random_state=0)
    groups: NDArray[np.int32] = clusters.fit_predict((colours - colours.mean(0)) / colours.std(0))
    return groups


@dataclass(frozen=True)
class BagShape:
    """The two ranges are drawn from evenly on a log scale."""

    tiles: tuple[int, int]
    tumour_share: tuple[float, float]  # of a tumour bag, which has one tumour patch at least
    mimic_share: float = 0  # up to this share of any bag is tumour patches that do not count as a lesion


@dataclass(frozen=True)
class PatchPool:
    features: NDArray[np.float32]  # (views, patches, width)
    normal: NDArray[np.intp]
    tumour: NDArray[np.intp]
    # Each patch also gains this much of the difference between two views of another: more views, for free.
    jitter: float = 0

    def draw(self, shape: BagShape, label: int, rng: np.random.Generator) -> NDArray[np.float32]:
        size = round(_log_uniform(shape.tiles, rng))
        lesion = label * math.ceil(size * _log_uniform(shape.tumour_share, rng))
        if shape.mimic_share:
            lesion += rng.binomial(size - lesion, rng.uniform(0, shape.mimic_share))
        tumour = self.tumour[rng.integers(len(self.tumour), size=lesion)]
        normal = self.normal[rng.integers(len(self.normal), size=size - lesion)]
        views = rng.integers(len(self.features), size=(3, size))
        bag = self.features[views[0], np.concatenate([tumour, normal])]
        if self.jitter:
            others = self.normal[rng.integers(len(self.normal), size=size)]
            bag += self.jitter * (self.features[views[1], others] - self.features[views[2], others])
        return bag


@dataclass(frozen=True)
class _Drawn:
    pool: PatchPool
    shape: BagShape
    label: int
    seed: int | np.random.Generator

    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[np.float32]:
        return self.pool.draw(self.shape, self.label, np.random.default_rng(self.seed))


def fresh_bags(pool: PatchPool, shape: BagShape, count: int, seed: int) -> list[LabelledBag]:
    """Bags that are drawn anew each time they are read."""
    rng = np.random.default_rng(seed)
    return [LabelledBag(_Drawn(pool, shape, index % 2, rng), index % 2) for index in range(count)]


def fixed_bags(pools: list[PatchPool], shape: BagShape, count: int) -> list[LabelledBag]:
    """Bags that always read the same, each from one pool. Two in five are tumour."""
    labels = [int(index // len(pools) % 5 < 2) for index in range(count)]
    return [
        LabelledBag(_Drawn(pools[index % len(pools)], shape, label, index), label)
        for index, label in enumerate(labels)
    ]


def _log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return bounds[0] * math.pow(bounds[1] / bounds[0], rng.random())
