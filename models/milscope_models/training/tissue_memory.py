"""Gives a model its memory of the training tissue and stain, and the limits past which it makes no call."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import t as student
from torch import Tensor

from milscope.geometry import Tiles
from milscope.schemas.model_card import Reference
from milscope_models.compact.network import WIDTHS, mean_over_turns
from milscope_models.heads.learning.seeding import cluster_centres
from milscope_models.heads.learning.tile_pool import TilePool, deal_folds, groups_of
from milscope_models.novelty import OrganJudge, TissueMemory
from milscope_models.slide_model import SlideModel
from milscope_models.standardiser import Standardiser

COMPONENTS, PROTOTYPES = 64, 64
TILES_PER_PARAMETER = 20  # with fewer, the memory learns its own tiles and finds every other one strange
REFUSAL_RATE = 0.02  # of the model's own kind of patients: half for their tissue, and half for their stain
FOLDS, ENOUGH_HELD_OUT = 4, 100
# One cohort's slides are more alike than new ones will be, so the limits leave at least this much room.
LEAST_NOVELTY_MARGIN, LEAST_EOSIN_MARGIN = 1.3, 0.07
# H&E mostly measures from 0.07 to 0.35 and other stains under 0.04, so more than this says nothing.
USUAL_EOSIN = 0.12
SIZE_MARGIN = 4


@torch.no_grad()
def remember_tissue(model: SlideModel, pool: TilePool) -> SlideModel:
    """Record what these bags' tissue and stain look like, with limits from patients that were held out.

    A model that judges tiles against other organs keeps that judge, and its limit widens to admit these bags.
    """
    memory, earlier = model.network.memory, model.card.reference
    if earlier and isinstance(memory, OrganJudge):
        novelties = [_novelty(memory, bag.read(), bag.tiles) for bag in pool.bags]
        components, prototypes = earlier.components, None
        limit = max(earlier.novelty_limit, float(np.quantile(novelties, 1 - REFUSAL_RATE / 2)))
    else:
        novelties = _held_out_novelties(model, pool)
        memory = _fit_memory(_as_embedded(model, pool.even_sample()), _textures(model))
        prototypes, components = memory.prototypes.shape
        logs = np.log(np.maximum(novelties, 1e-6))
        limit = math.exp(
            max(_bound(logs, REFUSAL_RATE / 2), np.median(logs) + math.log(LEAST_NOVELTY_MARGIN), 0)
        )
    calibrated_tiles = model.card.calibration.most_tiles if model.card.calibration else 0
    reference = Reference(
        components=components,
        prototypes=prototypes,
        novelty_limit=limit,
        most_tiles=SIZE_MARGIN * max(calibrated_tiles, int(pool.tile_counts.max())),
        eosin=eosin_range([bag.eosin for bag in pool.bags if bag.eosin is not None]),
        refusal_rate=REFUSAL_RATE,
    )
    remembering = model.with_card(reference=None).with_card(reference=reference)
    remembering.network.memory = memory
    return remembering


def eosin_range(tints: Sequence[float]) -> tuple[float, float] | None:
    if len(tints) < 2:
        return None
    capped = np.minimum(tints, USUAL_EOSIN)
    low = min(-_bound(-capped, REFUSAL_RATE / 4), capped.mean() - LEAST_EOSIN_MARGIN)
    high = max(_bound(capped, REFUSAL_RATE / 4), capped.mean() + LEAST_EOSIN_MARGIN)
    return float(low), float(high if high < USUAL_EOSIN else 1)


def _bound(values: NDArray[np.float64], rate: float) -> float:
    """What a new value exceeds at this rate: Student's prediction bound, or the quantile if higher."""
    count = len(values)
    predicted = values.mean() + student.isf(rate, count - 1) * values.std(ddof=1) * math.sqrt(1 + 1 / count)
    return float(max(predicted, np.quantile(values, 1 - rate) if count * rate >= 1 else predicted))


def _held_out_novelties(model: SlideModel, pool: TilePool) -> list[float]:
    """Score bags by memories that hold nothing of their patients."""
    folds = deal_folds(groups_of(pool.bags), torch.zeros(len(pool.bags)), FOLDS)
    novelties: list[float] = []
    for fold in folds.unique():
        if len(novelties) < ENOUGH_HELD_OUT:
            others = pool.even_sample((folds != fold).nonzero()[:, 0])
            memory = _fit_memory(_as_embedded(model, others), _textures(model))
            held = (_as_embedded(model, pool.held_tiles(int(index))) for index in (folds == fold).nonzero())
            novelties += [_novelty(memory, features) for features in held]
    return novelties


def _novelty(memory: TissueMemory | OrganJudge, features: Tensor, tiles: Tiles | None = None) -> float:
    return memory.of_slide(memory(features), tiles or Tiles.without_positions(len(features)))


def _as_embedded(model: SlideModel, tiles: Tensor) -> Tensor:
    return tiles.cpu() * model.network.standardise.deviation.cpu() + model.network.standardise.mean.cpu()


def _textures(model: SlideModel) -> Tensor | None:
    """Return the matrix (features, textures) that picks what is remembered of a compact encoder's features.

    Its late features make any carcinoma look familiar, and a texture's angle says nothing about the tissue.
    """
    early, width = WIDTHS[1:-2], len(model.network.standardise.mean)
    if not model.card.features.encoder.is_compact or width != sum(early) + WIDTHS[-1]:
        return None
    textures: Tensor = torch.block_diag(*map(mean_over_turns, early), torch.empty(WIDTHS[-1], 0))
    return textures


def _fit_memory(features: Tensor, textures: Tensor | None) -> TissueMemory:
    tiles = features if textures is None else features @ textures
    components = min(COMPONENTS, tiles.shape[1], max(1, len(tiles) // TILES_PER_PARAMETER))
    standardise = Standardiser(tiles.shape[1]).fit(tiles)
    standardised = standardise(tiles)
    variances, axes = torch.linalg.eigh((standardised.T @ standardised / len(tiles)).double())
    whitening = (axes[:, -components:] / (variances[-components:] + 1e-3).sqrt()).float()
    prototypes = cluster_centres(standardised @ whitening, PROTOTYPES)
    memory = TissueMemory(features.shape[1], components, len(prototypes))
    memory.centre.copy_(features.mean(0))
    projection = whitening / standardise.deviation[:, None]
    memory.projection.copy_(projection if textures is None else textures @ projection)
    memory.prototypes.copy_(prototypes)
    memory.usual_distance.copy_(memory(features).median().clamp(min=1e-6))
    return memory
