"""Mosaics of patches' features, which stand in for slides."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.starter.patches import PATCH_PX, PATCH_UM
from milscope.geometry import Tiles
from milscope_models.heads.learning.tile_pool import LabelledBag
from milscope_pipelines.features.embedding.pixel_checks import Measures, find_staining

CLASSES = ["normal", "tumour"]
POOLS = 61  # a prime, so that each pool gives bags of both classes


class ScannedPatches(NamedTuple):
    features: NDArray[np.float32]
    measures: Measures


@dataclass(frozen=True)
class BagShape:
    """The ranges are drawn from evenly on a log scale."""

    tiles: tuple[int, int]
    lesion_mm: tuple[float, float]  # across; no lesion covers over a third of its bag
    least_filled: float = 1  # of a lesion's tiles, the share that hold tumour is from this to all
    mimic_share: float = 0  # up to this share of any bag is scattered tumour patches that are no lesion
    # A follicle or a fold fools the model on several tiles at once. So in this share of the bags, each normal
    # patch fills a square of four tiles.
    structured_share: float = 0


@dataclass(frozen=True)
class PatchPool:
    features: NDArray[np.float32]  # of all patches, in one scan
    eosin: float | None
    normal: NDArray[np.intp]
    tumour: NDArray[np.intp]

    def draw(self, shape: BagShape, has_lesion: bool, rng: np.random.Generator) -> tuple[LabelledBag, float]:
        """Return a round mosaic with any lesion at its centre, and that lesion's length in mm."""
        size = round(_log_uniform(shape.tiles, rng))
        tiles, patches, length_mm = round_mosaic(size), rng.choice(self.normal, size), math.nan
        if rng.random() < shape.structured_share:
            patches = patches[np.unique(tiles.corners_px // (2 * PATCH_PX), axis=0, return_inverse=True)[1]]
        is_mimic = rng.random(size) < rng.uniform(0, shape.mimic_share)
        patches[is_mimic] = rng.choice(self.tumour, is_mimic.sum())
        if has_lesion:
            longest_mm = min(shape.lesion_mm[1], PATCH_UM / 1000 * math.sqrt(4 / math.pi * size / 3))
            length_mm = _log_uniform((shape.lesion_mm[0], longest_mm), rng)
            covered = math.ceil(math.pi / 4 * (1000 * length_mm / PATCH_UM) ** 2)
            is_tumour = np.r_[True, rng.random(covered - 1) < rng.uniform(shape.least_filled, 1)]
            patches[np.flatnonzero(is_tumour)] = rng.choice(self.tumour, is_tumour.sum())
        bag = LabelledBag(_Rows(self.features, patches), CLASSES[has_lesion], tiles=tiles, eosin=self.eosin)
        return bag, length_mm


@dataclass(frozen=True)
class _Rows:
    """Rows that are copied only when they are read, so that many large bags fit in memory."""

    features: NDArray[np.float32]
    chosen: NDArray[np.intp]

    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[np.float32]:
        return self.features[self.chosen]


def round_mosaic(count: int) -> Tiles:
    """Tiles that fill a disc, from its centre outwards."""
    radius = math.isqrt(count)
    cells = np.argwhere(np.ones((2 * radius,) * 2))
    return Tiles(PATCH_PX * cells[np.hypot(*(cells - radius).T).argsort()[:count]], PATCH_PX, PATCH_PX)


def slide_like_pools(
    scans: list[ScannedPatches], is_tumour: NDArray[np.bool_], groups: NDArray[np.int32]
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
            scan = scans[len(pools) % len(scans)]
            eosin = find_staining(scan.measures[normal], np.zeros(len(normal), np.uint8)).eosin
            pools.append(PatchPool(scan.features, eosin, normal, tumour))
    return pools


def draw_bags(pools: list[PatchPool], shape: BagShape, count: int) -> tuple[list[LabelledBag], list[float]]:
    """Return the bags, of which two in five are tumour, and their lesions' lengths."""
    rng = np.random.default_rng(0)
    drawn = [pools[index % len(pools)].draw(shape, index % 5 < 2, rng) for index in range(count)]
    return [bag for bag, _ in drawn], [length_mm for _, length_mm in drawn]


def _log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return bounds[0] * math.pow(bounds[1] / bounds[0], rng.random())
