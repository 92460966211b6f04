"""CLAM-SB: attention with instance-level clustering (Lu et al., Nature Biomedical Engineering 2021).

Shapes: B bags, N tiles, H hidden units, C classes, K clustered tiles at each end of the attention.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from milscope.schemas.training import TrainingOptions
from milscope_models.heads.abmil import Abmil
from milscope_models.heads.head import HeadSettings
from milscope_models.heads.learning.tile_pool import Batch
from milscope_models.tasks.task import Task

CLUSTERED_TILES = 8
BAG_LOSS_SHARE = 0.7


class Clam(Abmil):
    """ABMIL, plus a classifier for each class that must tell a bag's most attended tiles from its least.

    Where no class is negative, the most attended tiles also count against every other class. A number or
    survival has no classes to cluster by, so there this is ABMIL.
    """

    title = "CLAM-SB"

    def __init__(self, settings: HeadSettings, feature_width: int, task: Task) -> None:
        super().__init__(settings, feature_width, task)
        self.clusters = nn.Linear(settings.hidden_width, task.output_count)

    def loss(self, batch: Batch, options: TrainingOptions) -> Tensor:
        hidden = self.reduce(batch.tiles)
        scored = self.score_hidden(hidden)
        bag_loss = self.task.loss(self.pool(scored, batch.log_weights).outputs, batch.targets)
        count = min(CLUSTERED_TILES, int(batch.log_weights.isfinite().sum(1).min()) // 4)
        if not count or not self.task.card.classes:
            return bag_loss
        padding = batch.log_weights.where(batch.log_weights.isinf(), 0)
        margins = self.clusters(hidden)
        most, least = (
            margins.take_along_dim((sign * scored[..., 0] + padding).topk(count).indices[..., None], dim=1)
            for sign in (1, -1)
        )  # (B, K, C)
        is_own = functional.one_hot(batch.targets, self.task.output_count).bool()[:, None].expand_as(most)
        signed = [most[is_own], -least[is_own], *([-most[~is_own]] if self.task.negative is None else [])]
        cluster_loss = functional.softplus(1 - torch.cat(signed)).mean()  # the smooth SVM loss of two classes
        return BAG_LOSS_SHARE * bag_loss + (1 - BAG_LOSS_SHARE) * cluster_loss
