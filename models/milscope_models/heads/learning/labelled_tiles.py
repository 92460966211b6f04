"""Tiles whose class is known from annotations, and the loss that they add to a head's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from milscope.results.tile_map import NO_LABEL
from milscope_models.heads.learning.descent import Learner
from milscope_models.heads.learning.tile_pool import Batch, TilePool

if TYPE_CHECKING:
    from milscope_models.heads.head import Head

HELD_OF_A_CLASS = 64  # from each bag, so that one large region does not outweigh all other answers
TILES_A_STEP = 32


def with_labelled_tiles(
    networks: Sequence["Head"], learners: Sequence[Learner], pool: TilePool
) -> Sequence[Learner]:
    """Make each network also classify labelled tiles, each as a bag of one, but none of its own fold's."""
    held = [_held_tiles(pool, index) for index, bag in enumerate(pool.bags) if bag.labelled_count]
    if not held:
        return learners
    tiles, labels, folds = map(torch.cat, zip(*held, strict=True))

    def extended(network: "Head", learner: Learner, allowed: Tensor) -> Learner:
        def loss(batch: Batch) -> Tensor:
            chosen = allowed[torch.randint(len(allowed), (TILES_A_STEP,))]
            bags = tiles[chosen, None]
            bags += learner.schedule.bag_noise * torch.randn_like(bags)
            outputs = network(bags, bags.new_zeros(TILES_A_STEP, 1)).outputs
            return learner.loss(batch) + functional.cross_entropy(outputs, labels[chosen])

        return replace(learner, loss=loss) if len(allowed) else learner

    return [
        extended(network, learner, (folds != fold).nonzero()[:, 0])
        for fold, (network, learner) in enumerate(zip(networks, learners, strict=True))
    ]


def _held_tiles(pool: TilePool, index: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return a sample of one bag's labelled tiles (N, D), their classes (N,) and their fold (N,)."""
    labels = torch.as_tensor(pool.bags[index].tile_labels, device=pool.device)
    by_class = [(labels == label).nonzero()[:, 0] for label in labels.unique() if label != NO_LABEL]
    chosen = torch.cat([rows[torch.randperm(len(rows))[:HELD_OF_A_CLASS]] for rows in by_class])
    bag = pool.whole(torch.tensor([index], device=pool.device)).tiles[0]
    return bag[chosen], labels[chosen], pool.folds[index].expand(len(chosen))
