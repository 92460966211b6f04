"""Bags as training sees them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from milscope.errors import ErrorCode, MilscopeError


class LabelledBag(NamedTuple):
    features: ArrayLike  # (tiles, width). Converted at each use and never kept, so it may live on disk.
    label: int  # an index into the card's classes

    def read(self) -> Tensor:
        return torch.from_numpy(np.array(np.asarray(self.features), dtype=np.float32))


def check_classes(bags: Sequence[LabelledBag], classes: Sequence[str], role: str) -> None:
    present = {bag.label for bag in bags}
    if missing := [name for label, name in enumerate(classes) if label not in present]:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"No {role} slide has the label {missing[0]!r}. Add slides of that class.",
        )


def sample_tiles(bags: Sequence[LabelledBag], total: int) -> Tensor:
    """About `total` tiles, as many from each bag."""
    samples: list[Tensor] = []
    for bag in bags:
        features = bag.read()
        if not features.isfinite().all() or (samples and features.shape[1] != samples[0].shape[1]):
            raise MilscopeError(
                ErrorCode.FEATURES_MISMATCH,
                "The slides' features differ in width or are not finite. Embed them all with one encoder.",
            )
        samples.append(features[torch.randperm(len(features))[: total // len(bags) + 1]])
    return torch.cat(samples)
