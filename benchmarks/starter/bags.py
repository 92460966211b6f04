"""Mosaics of patches' features, which stand in for slides."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.starter.patches import PATCH_PX
from milscope.geometry import Tiles
from milscope_models.heads.learning.bags import LabelledBag

CLASSES = ["normal", "tumour"]
POOLS = 61  # a prime, so that each pool gives bags of both classes


@dataclass(frozen=True)
class BagShape:
    """The two ranges are drawn from evenly on a log scale."""

    tiles: tuple[int, int]
    tumour_share: tuple[float, float]  # of a tumour bag, which has one tumour patch at least
    mimic_share: float = 0  # up to this share of any bag is scattered tumour patches that are no lesion


@dataclass(frozen=True)
class PatchPool:
    features: NDArray[np.float32]  # of all patches, in one scan
    normal: NDArray[np.intp]
    tumour: NDArray[np.intp]

    def draw(self, shape: BagShape, has_lesion: bool, rng: np.random.Generator) -> LabelledBag:
        """Return a square mosaic, with any lesion in its corner."""
        size = round(_log_uniform(shape.tiles, rng))
        is_tumour = rng.random(size) < rng.uniform(0, shape.mimic_share)
        is_tumour[: has_lesion * math.ceil(size * _log_uniform(shape.tumour_share, rng))] = True
        patches = np.where(is_tumour, rng.choice(self.tumour, size), rng.choice(self.normal, size))
        cells = np.argwhere(np.ones((math.isqrt(size) + 1,) * 2))
        corners_px = PATCH_PX * cells[np.hypot(*cells.T).argsort()[:size]]
        tiles = Tiles(corners_px, PATCH_PX, PATCH_PX)
        return LabelledBag(_Rows(self.features, patches), CLASSES[has_lesion], tiles=tiles)


@dataclass(frozen=True)
class _Rows:
    """Rows that are copied only when they are read, so that many large bags fit in memory."""

    features: NDArray[np.float32]
    chosen: NDArray[np.intp]

    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[np.float32]:
        return self.features[self.chosen]


def slide_like_pools(
    scans: list[NDArray[np.float32]], is_tumour: NDArray[np.bool_], groups: NDArray[np.int32]
) -> list[PatchPool]:
    """Pools of one scan of some stain groups each.

    They differ as slides do, which large bags cannot average away. Without that, the calibration would take
    any small excess of suspect tiles for tumour.
    """
    rng, known = np.random.default_rng(0), np.unique(groups)
    pools: list[PatchPool] = []
    while len(pools) < POOLS:
        chosen = np.isin(groups, rng.choice(known, rng.integers(1, len(known) // 2), replace=False))
        normal, tumour = np.flatnonzero(chosen & ~is_tumour), np.flatnonzero(chosen & is_tumour)
        if len(tumour) >= 20 and len(normal) >= 100:
            pools.append(PatchPool(scans[len(pools) % len(scans)], normal, tumour))
    return pools


def draw_bags(pools: list[PatchPool], shape: BagShape, count: int) -> list[LabelledBag]:
    """Two in five are tumour."""
    rng = np.random.default_rng(0)
    return [pools[index % len(pools)].draw(shape, index % 5 < 2, rng) for index in range(count)]


def _log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return bounds[0] * math.pow(bounds[1] / bounds[0], rng.random())
