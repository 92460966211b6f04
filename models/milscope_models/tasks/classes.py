"""Predicting one of several classes, which may be grades in an order."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from milscope.errors import ErrorCode, MilscopeError
from milscope.results.tile_map import TileMap, class_maps
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import MapScale
from milscope.schemas.task import Outcome, Target, class_called
from milscope_models.tasks.task import Task


class ClassesTask(Task):
    """The outputs are logits, one a class, and the loss is the cross-entropy."""

    usual_epochs = 15

    @property
    def output_count(self) -> int:
        return len(self.card.classes)

    @property
    def negative(self) -> int | None:
        return self.card.classes.index(self.card.negative_class) if self.card.negative_class else None

    def card_for(self, targets: Sequence[Target], groups: Sequence[str]) -> ModelCard:
        patients = Counter(target for target, _ in set(zip(targets, groups, strict=True)))
        for name in self.card.classes:
            if patients[name] < 2:
                raise MilscopeError(
                    ErrorCode.INVALID_INPUT,
                    f"The class {name!r} needs at least two patients, and has {patients[name]}. Add some.",
                )
        return self.card

    def encode(self, targets: Sequence[Target]) -> Tensor:
        return torch.tensor([self.card.classes.index(str(target)) for target in targets])

    def ranks(self, targets: Tensor) -> Tensor:
        return (
            targets.float() if self.negative is None else targets.float().where(targets != self.negative, -1)
        )

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, targets)

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def calibration_loss(self, activated: Tensor, targets: Tensor, sample_count: int) -> Tensor:
        # Smooth the labels as Platt does, so that a few perfectly separated slides do not give probabilities
        # of 0 and 1.
        doubt = self.output_count / (sample_count + 2 * self.output_count)
        return functional.cross_entropy(activated.clamp(min=1e-30).log(), targets, label_smoothing=doubt)

    def outcome(self, activated: Tensor) -> Outcome:
        return Outcome(probabilities=dict(zip(self.card.classes, activated.tolist(), strict=True)))

    def call(self, outcome: Outcome) -> str:
        return class_called(outcome.probabilities, self.card.task, self.card.operating_point)

    def tile_maps(self, tile_outputs: NDArray[np.float32], scale: MapScale) -> list[TileMap]:
        return class_maps(self.activate(torch.from_numpy(tile_outputs)).numpy(), scale, self.card.classes)


class GradeTask(ClassesTask):
    """The loss adds the ranked probability score, so that a far grade is a worse mistake than the next."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_reached = torch.arange(self.output_count, device=targets.device) >= targets[:, None]
        gaps = outputs.softmax(-1).cumsum(-1) - is_reached.to(outputs.dtype)
        return super().loss(outputs, targets) + gaps.square().sum(-1).mean()
