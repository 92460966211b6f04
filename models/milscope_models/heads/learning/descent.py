"""Gradient descent for the networks of one head's ensemble, by milscope's recipe or by the papers'."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress
from milscope.results.tile_map import NO_LABEL
from milscope.schemas.training import LearningCurve, TrainingOptions
from milscope_models.heads.learning.tile_pool import KEPT_TILES, Batch, TilePool, best_tiles

if TYPE_CHECKING:
    from milscope_models.heads.head import Head, HeadOutput

SCANS = 5  # how often milscope's recipe reads the whole bags
STEPS_AN_EPOCH = 12
EPOCHS_WITH_KEPT_TILES = 30
RISING_SHARE = 0.15
VIT_SMALL_WIDTH = 384  # for these features, ACMIL's paper halves ResNet-18's hidden units and learning rate
HELD_OF_A_CLASS = 64  # from each bag, so that one large region does not outweigh all other answers
TILES_A_STEP = 32


@dataclass(frozen=True)
class Schedule:
    epochs: int | None  # by default, it follows from the task and the size of the bags
    learning_rate: float
    weight_decay: float
    # The papers train on whole bags and keep the best epoch. milscope samples tiles and keeps the last.
    is_papers: bool
    batch_bags: int | None = None  # by default, it follows from the size of the cohort
    first_kept_share: float = 0  # of the epochs, before which none is kept
    dropout: float = 0
    bag_noise: float = 0  # added to all tiles of a bag alike, as a change of stain would be

    def unless_given(self, epochs: int | None, learning_rate: float | None) -> Self:
        return replace(self, epochs=epochs or self.epochs, learning_rate=learning_rate or self.learning_rate)


SCHEDULES = {
    "default": Schedule(None, 4e-3, 0.1, is_papers=False, dropout=0.25, bag_noise=1.25),
    "paper": Schedule(100, 2e-4, 1e-4, is_papers=True, batch_bags=1),
}


def schedule_for(options: TrainingOptions, feature_width: int) -> Schedule:
    rate = 1e-4 if options.recipe == "paper" and feature_width == VIT_SMALL_WIDTH else None
    return SCHEDULES[options.recipe].unless_given(options.epochs, rate)


@dataclass(frozen=True)
class Learner:
    module: nn.Module  # the network, with any parts that only training needs
    loss: Callable[[Batch], Tensor]
    schedule: Schedule


def learn_by_descent(
    networks: Sequence["Head"], learners: Sequence[Learner], pool: TilePool, report: ReportProgress
) -> LearningCurve:
    """Train the networks side by side. Now and then each scores the whole bags of its own fold."""
    schedule = learners[0].schedule
    last_epoch = schedule.epochs or (pool.task.usual_epochs if pool.kept is None else EPOCHS_WITH_KEPT_TILES)
    descents = [Descent(learner, pool, fold, last_epoch) for fold, learner in enumerate(learners)]
    scans = last_epoch if schedule.is_papers else min(SCANS if pool.kept is not None else 3, last_epoch)
    epochs = [round(last_epoch * scan / scans) for scan in range(1, scans + 1)]
    training_losses, validation_losses = [], []
    best_loss, best_epoch, best_weights = math.inf, last_epoch, None
    for epoch in range(1, last_epoch + 1):
        report(f"training {networks[0].title}", epoch - 1, last_epoch)
        training_loss = torch.stack([descent.run_epoch(epoch) for descent in descents]).mean().item()
        if not math.isfinite(training_loss):
            raise MilscopeError(ErrorCode.INVALID_INPUT, "Training diverged. Lower the learning rate.")
        if epoch not in epochs:
            continue
        training_losses.append(training_loss)
        validation_losses.append(loss := _scan(networks, pool))
        if schedule.is_papers and epoch > schedule.first_kept_share * last_epoch and loss < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, deepcopy(networks[0].state_dict())
    if best_weights:
        networks[0].load_state_dict(best_weights)
    return LearningCurve(
        epochs=epochs,
        training_loss=training_losses,
        validation_loss=validation_losses,
        chosen_epoch=best_epoch,
    )


def minimise(objective: Callable[[Tensor], Tensor], start: Tensor, most_steps: int = 100) -> Tensor:
    """Return the weights at which a smooth objective is lowest, found by L-BFGS."""
    weights = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [weights], max_iter=most_steps, history_size=10, tolerance_change=1e-6, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = objective(weights)
        value.backward()
        return value

    optimiser.step(evaluate)
    return weights.detach()


class Descent:
    """One network's optimiser: Adam, with a learning rate that falls along a cosine."""

    def __init__(self, learner: Learner, pool: TilePool, fold: int, epochs: int) -> None:
        self._epochs = epochs
        self._learner, self._pool, self._schedule = learner, pool, learner.schedule
        self._bags = (pool.folds != fold).nonzero()[:, 0]
        batch_bags = self._schedule.batch_bags or min(max(len(self._bags) // STEPS_AN_EPOCH, 4), 64)
        batch_bags = max(batch_bags, pool.task.fewest_batch_samples)
        self._steps = max(1, len(self._bags) // batch_bags)
        for module in learner.module.modules():
            if isinstance(module, nn.Dropout):
                module.p = self._schedule.dropout
        self._optimiser = torch.optim.Adam(
            learner.module.to(pool.device).parameters(),
            weight_decay=self._schedule.weight_decay,
            decoupled_weight_decay=not self._schedule.is_papers,
            fused=True,
        )

    def run_epoch(self, epoch: int) -> Tensor:
        self._learner.module.train()
        losses = []
        for step, chosen in enumerate(self._bags[torch.randperm(len(self._bags))].tensor_split(self._steps)):
            progress = (epoch - 1 + (step + 0.5) / self._steps) / self._epochs
            self._optimiser.param_groups[0]["lr"] = self._learning_rate(progress)
            loss = self._learner.loss(self._batch(chosen, progress))
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            losses.append(loss.detach())
        self._learner.module.eval()
        return torch.stack(losses).mean()

    def _learning_rate(self, progress: float) -> float:
        rise = 1 if self._schedule.is_papers else min(1, progress / RISING_SHARE)
        return self._schedule.learning_rate * rise * (1 + math.cos(math.pi * progress)) / 2

    def _batch(self, chosen: Tensor, progress: float) -> Batch:
        if self._schedule.is_papers:
            return self._pool.whole(chosen, progress)
        batch = self._pool.sampled(chosen, progress)
        batch.tiles.add_(torch.randn_like(batch.tiles[:, :1]), alpha=self._schedule.bag_noise)
        return batch


@torch.no_grad()
def _scan(networks: Sequence["Head"], pool: TilePool) -> float:
    """Return the held-out loss, and keep the tiles that matter most to the network that lacks each bag."""
    outputs = torch.zeros(len(pool.folds), networks[0].task.output_count, device=pool.device)
    for fold, network in enumerate(networks):
        for chosen in pool.runs_of_like_size(pool.in_fold(fold)):
            batch = pool.whole(chosen)
            output = network(batch.tiles, batch.log_weights)
            outputs[chosen] = output.outputs
            if pool.kept is not None:
                pool.kept[chosen, : KEPT_TILES // 2] = best_tiles(
                    batch, tile_relevance(output), KEPT_TILES // 2
                )
    return pool.held_out_loss(outputs)


def tile_relevance(output: "HeadOutput") -> Tensor:
    """Return how much each tile (B, N) matters to its bag's answer."""
    if output.attention is not None:
        return output.attention.amax(1)
    assert output.tile_outputs is not None, "a head gives attention or tile outputs"
    return output.tile_outputs.amax(2) + 1e-3 * output.tile_outputs.sum(2)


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
