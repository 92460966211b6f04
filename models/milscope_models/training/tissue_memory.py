"""Gives a model its memory of the training tissue, and the limits past which it makes no call."""

from collections.abc import Sequence

import torch
from sklearn.cluster import KMeans
from torch import Tensor

from milscope.schemas.model_card import Reference
from milscope_models.network import Standardiser
from milscope_models.novelty import TissueMemory
from milscope_models.slide_model import SlideModel
from milscope_models.training.bags import LabelledBag

COMPONENTS, PROTOTYPES = 32, 64
TILES_PER_PARAMETER = 20  # with fewer, the memory learns its own tiles and finds every other one strange
NOVELTY_MARGIN = 1.2
SIZE_MARGIN = 4


@torch.no_grad()
def remember_tissue(model: SlideModel, tiles: Tensor, bags: Sequence[LabelledBag]) -> SlideModel:
    """`tiles` make the memory; `bags`, best with unseen slides among them, say how far slides stray."""
    memory = _fit_memory(tiles)
    novelties = [memory(bag.read()) for bag in bags]
    slide_novelty = torch.stack([novelty.median() for novelty in novelties])
    memory.usual_distance.fill_(slide_novelty.median().clamp(min=1e-6))
    calibrated_tiles = model.card.calibration.most_tiles if model.card.calibration else 0
    reference = Reference(
        components=memory.prototypes.shape[1],
        prototypes=len(memory.prototypes),
        novelty_limit=NOVELTY_MARGIN * max(1, float(slide_novelty.quantile(0.98) / memory.usual_distance)),
        most_tiles=SIZE_MARGIN * max(calibrated_tiles, *map(len, novelties)),
    )
    network = model.with_card().network
    network.memory = memory
    return SlideModel(model.card.model_copy(update={"reference": reference}), network)


def _fit_memory(tiles: Tensor) -> TissueMemory:
    affordable = max(1, len(tiles) // TILES_PER_PARAMETER)
    width = tiles.shape[1]
    components, prototypes = min(COMPONENTS, width, affordable), min(PROTOTYPES, affordable)
    standardise = Standardiser(width)
    standardise.fit(tiles)
    standardised = standardise(tiles)
    variances, axes = torch.linalg.eigh((standardised.T @ standardised / len(tiles)).double())
    whitening = (axes[:, -components:] / (variances[-components:] + 1e-3).sqrt()).float()
    clusters = KMeans(prototypes, n_init=1, max_iter=30, random_state=0).fit(
        (standardised @ whitening).numpy()
    )

    memory = TissueMemory(width, components, prototypes)
    memory.centre.copy_(standardise.mean)
    memory.projection.copy_(whitening / standardise.deviation[:, None])
    memory.prototypes.copy_(torch.from_numpy(clusters.cluster_centers_))
    return memory
