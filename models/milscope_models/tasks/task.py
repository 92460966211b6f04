"""What all tasks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from milscope.results.tile_map import TileMap
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import MapScale
from milscope.schemas.task import Outcome, Target


class Task(ABC):
    """The kind of thing that a model predicts: how its targets are learned, and its outputs are read.

    Shapes: B samples, N tiles, C outputs.
    """

    fewest_batch_samples = 1
    usual_epochs = 8  # a slide says little about a number or a risk, and longer training learns the noise

    def __init__(self, card: ModelCard) -> None:
        self.card = card

    @property
    def output_count(self) -> int:
        return 1

    @property
    def negative(self) -> int | None:
        """The position of the class with no lesion."""
        return None

    @property
    def quantity(self) -> str:
        """The name of the predicted quantity, for the title of its map."""
        return self.card.target or "the value"

    def card_for(self, targets: Sequence[Target], groups: Sequence[str]) -> ModelCard:
        """Return the card with any statistics of these targets added. Raise if they cannot be learned."""
        return self.card

    @abstractmethod
    def encode(self, targets: Sequence[Target]) -> Tensor:
        """Return the targets as `loss` takes them, one row a sample."""

    @abstractmethod
    def ranks(self, targets: Tensor) -> Tensor:
        """Return (B,) numbers by which to sort the targets.

        They are higher for a lesion or an early event.
        """

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean loss of outputs (B, C)."""

    def mean_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean loss of several answers (B, answers, C) for each sample."""
        return self.loss(outputs.flatten(0, 1), targets.repeat_interleave(outputs.shape[1]))

    def activate(self, outputs: Tensor) -> Tensor:
        """Turn outputs (..., C) into the form in which heads are averaged."""
        return outputs

    def calibration_loss(self, activated: Tensor, targets: Tensor, sample_count: int) -> Tensor:
        """Return the loss of activated outputs, which come from this many independent samples."""
        return self.loss(activated, targets)

    def free_offset(self, activated: Tensor) -> float:
        """Return a shift that centres the outputs, for a loss that ignores offsets, as Cox's does."""
        return 0

    @abstractmethod
    def outcome(self, activated: Tensor) -> Outcome:
        """Turn one sample's activated outputs (C,) into an Outcome."""

    @abstractmethod
    def call(self, outcome: Outcome) -> str:
        """Return the outcome in a word or two."""

    def tile_maps(self, tile_outputs: NDArray[np.float32], scale: MapScale) -> list[TileMap]:
        """Turn a head's outputs for each tile (N, C) into maps. `scale` is that of its class scores."""
        title = f"Tile effect on {self.quantity}"
        return [TileMap("effect", "effect", tile_outputs[:, 0], title)]
