"""Gives each feature a mean of 0 and a standard deviation of 1."""

from typing import Self

import torch
from torch import Tensor, nn


class Standardiser(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, features: Tensor) -> Self:
        deviation = features.std(0, correction=0)
        self.mean.copy_(features.mean(0))
        # Give the deviation a floor. Otherwise a feature that is almost constant in training would swamp the
        # others whenever it does vary.
        self.deviation.copy_(deviation.clamp(min=max(0.1 * deviation.median().item(), 1e-6)))
        return self

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation

    def in_place(self, features: Tensor) -> Tensor:
        return features.sub_(self.mean).div_(self.deviation)
