"""A model's memory of its training tissue, which says how unfamiliar a tile is."""

import torch
from torch import Tensor, nn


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
        whitened = (features - self.centre) @ self.projection
        return torch.cdist(whitened, self.prototypes).amin(1) / self.usual_distance
