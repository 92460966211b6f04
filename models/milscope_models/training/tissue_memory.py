"""Gives a model its memory of the training tissue, and the limits past which it makes no call."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.cluster import KMeans
from torch import Tensor

from milscope.geometry import Tiles
from milscope.schemas.model_card import NormalMarks, Reference
from milscope_models.compact.network import WIDTHS
from milscope_models.compact.symmetry import mean_over_turns
from milscope_models.devices import return_freed_memory
from milscope_models.heads.learning.bags import NO_FOLD
from milscope_models.heads.learning.tile_pool import TilePool
from milscope_models.network import mean_output
from milscope_models.novelty import Novelty, TissueMemory, region_novelty
from milscope_models.slide_model import SlideModel
from milscope_models.standardiser import Standardiser
from milscope_models.suspicious_foci import largest_focus

COMPONENTS, PROTOTYPES, RARE_PROTOTYPES = 64, 64, 16
TILES_PER_PARAMETER = 20  # with fewer, the memory learns its own tiles and finds every other one strange
RARE_TILES = 4  # of each bag
MOST_SURVEYED_BAGS = 200
LARGE_BAG_TILES = 1000
NOVELTY_MARGIN, REGION_MARGIN = 1.2, 1.1
SIZE_MARGIN = 4


@dataclass(frozen=True, eq=False)
class _Surveyed:
    """What is kept of one whole bag."""

    tiles: Tiles
    whitened: Tensor  # in the memory's components, so a fraction of the bag's size
    is_remembered: bool
    is_negative: bool
    is_marked: NDArray[np.bool_] | None
    rare: NDArray[np.intp]  # the tiles likeliest to be its lesion or, with no such map, its oddest


@torch.no_grad()
def remember_tissue(model: SlideModel, pool: TilePool, *, is_cross_fitted: bool = False) -> SlideModel:
    """Record what these bags' tissue looks like, and what the model marks on the negative ones.

    A quarter of the bags stay out of the memory, to show how far an unseen slide lies from it. If the model
    `is_cross_fitted` to the pool's folds, each bag is scored by the network that did not learn from it.
    """
    bags = torch.arange(len(pool.folds))
    memory = _fit_memory(_as_embedded(model, pool.even_sample(bags[bags % 4 > 0])), _textures(model))
    chosen = bags[torch.randperm(len(bags))[:MOST_SURVEYED_BAGS]].tolist()
    surveyed = [_survey(model, memory, pool, index, is_cross_fitted) for index in chosen]
    if rare := [bag.whitened[bag.rare] for bag in surveyed if bag.is_remembered and len(bag.rare)]:
        memory.prototypes = torch.cat(
            [memory.prototypes, cluster_centres(torch.cat(rare), RARE_PROTOTYPES, 4)]
        )

    distances = [memory.distances(bag.whitened).numpy() for bag in surveyed]
    usual = max(1e-6, float(np.median([np.median(each) for each in distances])))
    memory.usual_distance.fill_(usual)
    novelties = [each / usual for each in distances]
    slide_limit = NOVELTY_MARGIN * max(1, _quantile([np.median(each) for each in novelties], 0.98))
    regions = [region_novelty(bag.tiles, each) for bag, each in zip(surveyed, novelties, strict=True)]
    tile_limit = max(slide_limit, NOVELTY_MARGIN * _high_novelty(surveyed, novelties, 0.99))
    region_limit = REGION_MARGIN * _high_novelty(surveyed, regions, 0.98) or tile_limit
    calibrated_tiles = model.card.calibration.most_tiles if model.card.calibration else 0
    reference = Reference(
        components=memory.prototypes.shape[1],
        prototypes=len(memory.prototypes),
        novelty_limit=slide_limit,
        most_tiles=SIZE_MARGIN * max(calibrated_tiles, int(pool.tile_counts.max())),
        tile_novelty_limit=tile_limit,
        region_novelty_limit=max(slide_limit, region_limit),
        normal_marks=_normal_marks(surveyed),
    )
    remembering = model.with_card(reference=None).with_card(reference=reference)
    remembering.network.memory = memory
    return remembering


def _as_embedded(model: SlideModel, tiles: Tensor) -> Tensor:
    return tiles.cpu() * model.network.standardise.deviation + model.network.standardise.mean


def _survey(
    model: SlideModel, memory: TissueMemory, pool: TilePool, index: int, is_cross_fitted: bool
) -> _Surveyed:
    if pool.tile_counts[index] > LARGE_BAG_TILES:
        return_freed_memory()  # or the little that is kept of each bag would pin all that it was read into
    tiles, negative = pool.whole(torch.tensor([index])).tiles.cpu(), pool.task.negative
    whitened = memory.whiten(_as_embedded(model, tiles[0]))
    is_negative = negative is not None and bool(pool.targets[index] == negative)
    margins = _lesion_margins(model, tiles, int(pool.folds[index]) if is_cross_fitted else NO_FOLD)
    oddness = (memory.distances(whitened) if margins is None else margins).numpy()
    return _Surveyed(
        tiles=pool.bags[index].tiles or Tiles.without_positions(len(whitened)),
        whitened=whitened,
        is_remembered=index % 4 > 0,
        is_negative=is_negative,
        is_marked=None if margins is None else oddness > 0,
        rare=np.argsort(-oddness)[: 0 if is_negative else min(RARE_TILES, 1 + len(oddness) // 20)],
    )


def _lesion_margins(model: SlideModel, tiles: Tensor, fold: int) -> Tensor | None:
    """How far each tile's best lesion class outscores the negative one, in the head that gives the map."""
    if (negative := model.network.task.negative) is None:
        return None
    for name in model.heads_for_maps():
        networks = model.network.ensemble(name)
        networks = networks if fold == NO_FOLD else [networks[fold]]
        output = mean_output([network(tiles, torch.zeros(tiles.shape[:2])) for network in networks])
        if output.tile_outputs is not None:
            margins = output.tile_outputs[0] - output.tile_outputs[0, :, negative, None]
            return margins.index_fill(1, torch.tensor(negative), -torch.inf).amax(1)
    return None


def _high_novelty(
    surveyed: Sequence[_Surveyed], novelties: Sequence[Novelty | NDArray[np.float64]], share: float
) -> float:
    """The novelty that this share of the tiles stay under on nearly all slides, and most lesions too."""
    lesions = [
        each[bag.rare] for bag, each in zip(surveyed, novelties, strict=True) if bag.is_marked is not None
    ]
    of_slides = _quantile([_quantile(each, share) for each in novelties], 0.95)
    return max(of_slides, _quantile(np.concatenate([[], *lesions]), 0.9))


def _normal_marks(surveyed: Sequence[_Surveyed]) -> NormalMarks | None:
    marks = [(bag.tiles, bag.is_marked) for bag in surveyed if bag.is_negative and bag.is_marked is not None]
    if not marks:
        return None
    foci = [largest_focus(tiles[is_marked]) for tiles, is_marked in marks if tiles.has_positions]
    # Not the largest of all: one mislabelled slide would excuse every focus up to its lesion's size.
    return NormalMarks(
        largest_focus_tiles=int(np.quantile(foci or [0], 0.95, method="lower")),
        marked_share=_quantile([is_marked.mean() for _, is_marked in marks], 0.95),
    )


def _quantile(values: ArrayLike, share: float) -> float:
    return float(np.quantile(np.asarray(values), share)) if np.size(values) else 0


def cluster_centres(rows: Tensor, count: int, rows_per_centre: int = TILES_PER_PARAMETER) -> Tensor:
    """Return the k-means centres of the rows: `count` of them, or fewer where the rows are few."""
    count = min(count, max(1, len(rows) // rows_per_centre))
    return torch.from_numpy(
        KMeans(count, n_init=1, max_iter=20, random_state=0).fit(rows.numpy()).cluster_centers_
    )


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
    return memory
