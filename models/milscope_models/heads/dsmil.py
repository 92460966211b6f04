"""DSMIL: dual-stream multiple instance learning (Li, Li and Eliceiri, CVPR 2021).

Shapes: B bags, N tiles, H hidden units, C outputs.
"""

import torch
from torch import Tensor, nn

from milscope.schemas.training import TrainingOptions
from milscope_models.heads.head import Head, HeadOutput, HeadSettings, hidden_layer
from milscope_models.heads.learning.tile_pool import Batch
from milscope_models.tasks.task import Task


class Dsmil(Head):
    """The mean of two streams. The first takes each output's highest-scoring, critical tile m.

    The second pools the values v_n with the attention softmax(q_n . q_m / sqrt(H)).
    """

    title = "DSMIL"

    def __init__(self, settings: HeadSettings, feature_width: int, task: Task) -> None:
        super().__init__(settings, feature_width, task)
        width, outputs = settings.hidden_width, task.output_count
        self.reduce = hidden_layer(feature_width, width)
        self.tile_classifier = nn.Linear(width, outputs)
        self.query = nn.Sequential(nn.Linear(width, width), nn.Tanh())
        self.value = nn.Linear(width, width)
        self.bag_classifier = nn.Linear(outputs * width, outputs)
        self._widths = [outputs, width, width]

    def score_tiles(self, tiles: Tensor) -> Tensor:
        hidden = self.reduce(tiles)
        return torch.cat([self.tile_classifier(hidden), self.query(hidden), self.value(hidden)], dim=-1)

    def pool(self, scored: Tensor, log_weights: Tensor) -> HeadOutput:
        of_tile, of_bag, attention = self._streams(scored, log_weights)
        tile_outputs = scored[..., : self.task.output_count]
        return HeadOutput((of_tile + of_bag) / 2, attention.mean(1, keepdim=True), tile_outputs)

    def loss(self, batch: Batch, options: TrainingOptions) -> Tensor:
        of_tile, of_bag, _ = self._streams(self.score_tiles(batch.tiles), batch.log_weights)
        return (self.task.loss(of_tile, batch.targets) + self.task.loss(of_bag, batch.targets)) / 2

    def _streams(self, scored: Tensor, log_weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each stream's outputs (B, C), and the attention (B, C, N)."""
        tile_outputs, queries, values = scored.split(self._widths, dim=-1)
        of_tile, critical = tile_outputs.masked_fill(log_weights.isinf()[..., None], -torch.inf).max(1)
        likeness = queries.take_along_dim(critical[..., None], dim=1) @ queries.mT / queries.shape[-1] ** 0.5
        attention = (likeness + log_weights[:, None]).softmax(-1)
        return of_tile, self.bag_classifier((attention @ values).flatten(1)), attention
