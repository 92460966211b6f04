"""Labelled bags, and how they are dealt into the folds of an ensemble."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from milscope.geometry import Tiles
from milscope.results.tile_map import NO_LABEL
from milscope.schemas.task import Target

NO_FOLD = -1  # for a bag that every network learns from


class LabelledBag(NamedTuple):
    features: ArrayLike  # (tiles, width). Converted at each use and never kept, so it may live on disk.
    target: Target
    group: str = ""  # bags of one patient stay in one fold; a bag with no group is a group of its own
    is_validation: bool = False  # the paper's recipe validates on these
    tiles: Tiles | None = None  # where its tiles lie, if that is known
    tile_labels: NDArray[np.int64] | None = None  # positions among the card's classes; NO_LABEL is unknown
    eosin: float | None = None  # the tint of its stain, if its pixels were seen

    @property
    def labelled_count(self) -> int:
        return 0 if self.tile_labels is None else int((self.tile_labels != NO_LABEL).sum())

    def read(self) -> Tensor:
        return torch.from_numpy(np.array(self.features, dtype=np.float32))


def groups_of(bags: Sequence[LabelledBag]) -> list[str]:
    return [bag.group or f"\0{position}" for position, bag in enumerate(bags)]


def deal_folds(groups: Sequence[str], ranks: Tensor, fold_count: int) -> Tensor:
    """Return each bag's fold. Groups are sorted by their targets' rank and dealt out, so folds are alike."""
    positions: dict[str, int] = {}
    group_of = torch.tensor([positions.setdefault(group, len(positions)) for group in groups])
    group_ranks = torch.zeros(len(positions)).scatter_reduce(0, group_of, ranks, "amax", include_self=False)
    shuffled = torch.randperm(len(positions))
    dealing_order = shuffled[group_ranks[shuffled].argsort(stable=True)]
    return (dealing_order.argsort() % fold_count)[group_of]
