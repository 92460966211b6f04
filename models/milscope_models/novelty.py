"""How unlike a model's own tissue a slide is: by a memory of that tissue, or against other organs too."""

import numpy as np
import torch
from torch import Tensor, nn

from milscope.checked_tiles import sum_around
from milscope.geometry import Tiles
from milscope_models.calibration import TINY


class TissueMemory(nn.Module):
    """Prototypes of the training tiles, in their whitened principal components."""

    centre: Tensor
    projection: Tensor
    prototypes: Tensor
    usual_distance: Tensor

    def __init__(self, feature_width: int, components: int, prototypes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(feature_width))
        self.register_buffer("projection", torch.zeros(feature_width, components))
        self.register_buffer("prototypes", torch.zeros(prototypes, components))
        self.register_buffer("usual_distance", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        """(N, D) -> (N,): the distance to the nearest prototype, where 1 is usual in training."""
        return torch.cdist(self.whiten(features), self.prototypes).amin(1) / self.usual_distance

    def whiten(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.projection

    def of_slide(self, of_tiles: Tensor, tiles: Tiles) -> float:
        return float(np.median(of_tiles.numpy()))


class OrganJudge(nn.Sequential):
    """Tells tiles of the model's organ from those of others. Fat, stroma and tumour speak for neither.

    A lymph node may be a small part of its slide, and an appendix has regions just like one. So the most
    typical region and the whole slide count alike.
    """

    OWN, OTHER, NEITHER = range(3)
    REACH_TILES = 8
    ASSUMED_OTHER_SHARE = 0.05  # of a region, so that a few tiles at a section's edge prove nothing

    def __init__(self, feature_width: int, hidden_width: int) -> None:
        super().__init__(nn.Linear(feature_width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, 3))

    def of_slide(self, of_tiles: Tensor, tiles: Tiles) -> float:
        """How many tiles of other organs there are for each of its own."""
        own, other, _ = of_tiles.softmax(1).numpy().T
        assumed = self.ASSUMED_OTHER_SHARE * min(len(tiles), (2 * self.REACH_TILES + 1) ** 2)
        in_all = in_region = (other.sum() + assumed) / (own.sum() + TINY)
        if tiles.has_positions:
            own, other = (sum_around(tiles, each, self.REACH_TILES) for each in (own, other))
            in_region = np.min((other + assumed) / (own + TINY))
        return float(np.sqrt(in_all * in_region))
