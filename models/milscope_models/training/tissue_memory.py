"""Gives a model its memory of the training tissue, and the limits past which it makes no call."""

import torch
from sklearn.cluster import KMeans
from torch import Tensor

from milscope.schemas.model_card import Reference
from milscope_models.novelty import TissueMemory
from milscope_models.slide_model import SlideModel
from milscope_models.standardiser import Standardiser
from milscope_models.training.tile_pool import TilePool

COMPONENTS, PROTOTYPES = 32, 64
TILES_PER_PARAMETER = 20  # with fewer, the memory learns its own tiles and finds every other one strange
NOVELTY_MARGIN = 1.2
SIZE_MARGIN = 4


@torch.no_grad()
def remember_tissue(model: SlideModel, pool: TilePool) -> SlideModel:
    """A quarter of the bags stay out of the memory, to show how far an unseen slide lies from it."""
    standardise = model.network.standardise

    def as_embedded(tiles: Tensor) -> Tensor:
        return tiles.cpu() * standardise.deviation + standardise.mean

    bags = torch.arange(len(pool.folds))
    memory = _fit_memory(as_embedded(pool.even_sample(bags[bags % 4 > 0])))
    novelties = torch.stack([memory(as_embedded(pool.held_tiles(index))).median() for index in bags.tolist()])
    memory.usual_distance.fill_(novelties.median().clamp(min=1e-6))
    calibrated_tiles = model.card.calibration.most_tiles if model.card.calibration else 0
    reference = Reference(
        components=memory.prototypes.shape[1],
        prototypes=len(memory.prototypes),
        novelty_limit=NOVELTY_MARGIN * max(1, float(novelties.quantile(0.98) / memory.usual_distance)),
        most_tiles=SIZE_MARGIN * max(calibrated_tiles, int(pool.tile_counts.max())),
    )
    remembering = model.with_card(reference=reference)
    remembering.network.memory = memory
    return remembering


def cluster_centres(rows: Tensor, count: int) -> Tensor:
    """Return the k-means centres of the rows: `count` of them, or fewer where the rows are few."""
    count = min(count, max(1, len(rows) // TILES_PER_PARAMETER))
    return torch.from_numpy(
        KMeans(count, n_init=1, max_iter=20, random_state=0).fit(rows.numpy()).cluster_centers_
    )


def _fit_memory(tiles: Tensor) -> TissueMemory:
    width = tiles.shape[1]
    components = min(COMPONENTS, width, max(1, len(tiles) // TILES_PER_PARAMETER))
    standardise = Standardiser(width).fit(tiles)
    standardised = standardise(tiles)
    variances, axes = torch.linalg.eigh((standardised.T @ standardised / len(tiles)).double())
    whitening = (axes[:, -components:] / (variances[-components:] + 1e-3).sqrt()).float()
    prototypes = cluster_centres(standardised @ whitening, PROTOTYPES)
    memory = TissueMemory(width, components, len(prototypes))
    memory.centre.copy_(standardise.mean)
    memory.projection.copy_(whitening / standardise.deviation[:, None])
    memory.prototypes.copy_(prototypes)
    return memory
