"""Mean and max pooling of the tiles' hidden vectors h_n = ReLU(W x_n)."""

import torch
from torch import Tensor, nn

from milscope_models.heads.head import Head, HeadOutput, HeadSettings, hidden_layer
from milscope_models.tasks.task import Task


class _PlainPooling(Head):
    def __init__(self, settings: HeadSettings, feature_width: int, task: Task) -> None:
        super().__init__(settings, feature_width, task)
        self.reduce = hidden_layer(feature_width, settings.hidden_width)
        self.classifier = nn.Linear(settings.hidden_width, task.output_count)

    def score_tiles(self, tiles: Tensor) -> Tensor:
        hidden: Tensor = self.reduce(tiles)
        return hidden


class MeanPooling(_PlainPooling):
    title = "Mean pooling"

    def pool(self, scored: Tensor, log_weights: Tensor) -> HeadOutput:
        return mean_of_tiles(self.classifier(scored), log_weights)


class MaxPooling(_PlainPooling):
    title = "Max pooling"

    def pool(self, scored: Tensor, log_weights: Tensor) -> HeadOutput:
        highest, holders = scored.masked_fill(log_weights.isinf()[..., None], -torch.inf).max(1)
        # In place of attention: each tile's share of the maxima.
        shares = torch.zeros_like(log_weights).scatter_add(1, holders, highest.detach() + 1e-9)
        return HeadOutput(self.classifier(highest), (shares / shares.sum(1, keepdim=True))[:, None])


def mean_of_tiles(tile_outputs: Tensor, log_weights: Tensor) -> HeadOutput:
    return HeadOutput((log_weights.softmax(-1)[:, None] @ tile_outputs)[:, 0], tile_outputs=tile_outputs)
