"""The loop that trains either head and keeps its best epoch."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress, ignore_progress
from milscope.schemas.base import Schema
from milscope.schemas.model_card import HeadName
from milscope_models.training.bags import LabelledBag


class LearningCurve(Schema):
    head: HeadName
    member: int  # from 1
    training_loss: list[float]  # one value an epoch
    validation_loss: list[float]
    validation_auc: list[float]
    chosen_epoch: int  # from 1


@dataclass(frozen=True)
class Learner:
    """A head, and how it learns."""

    head: HeadName
    member: int
    module: nn.Module
    optimiser: torch.optim.Optimizer
    epochs: int
    batch_bags: int
    # Of a batch of bags, read one at a time, their labels, and the share of the epochs already run.
    loss: Callable[[Iterator[Tensor], list[int], float], Tensor]
    slide_logits: Callable[[Tensor], Tensor]
    warm_up_epochs: int = 0  # none of which is kept


def run_epochs(
    learner: Learner,
    train: Sequence[LabelledBag],
    validation: Sequence[LabelledBag],
    prepare: Callable[[Tensor], Tensor],
    report: ReportProgress = ignore_progress,
) -> LearningCurve:
    """Train with a cosine decay, and leave the module as it was at its best validation AUC."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(learner.optimiser, learner.epochs)
    validation_labels = torch.tensor([bag.label for bag in validation])
    stage = "training ACMIL" if learner.head == "acmil" else f"training TargetedMIL {learner.member}"
    training_losses, validation_losses, aucs = [], [], []
    best_merit, best_epoch, best_weights = (-1.0, 0.0), 0, {}
    for epoch in range(1, learner.epochs + 1):
        training_losses.append(_train_epoch(learner, train, prepare, (epoch - 1) / learner.epochs))
        schedule.step()
        learner.module.eval()
        with torch.no_grad():
            logits = torch.stack([learner.slide_logits(prepare(bag.read())) for bag in validation]).cpu()
        if not logits.isfinite().all():
            raise MilscopeError(ErrorCode.INVALID_INPUT, "Training diverged. Lower the learning rate.")
        validation_losses.append(functional.cross_entropy(logits, validation_labels).item())
        aucs.append(macro_auc(logits, validation_labels))
        merit = (aucs[-1], -validation_losses[-1])
        if epoch > learner.warm_up_epochs and merit > best_merit:
            best_merit, best_epoch, best_weights = merit, epoch, deepcopy(learner.module.state_dict())
        report(stage, epoch, learner.epochs)
    learner.module.load_state_dict(best_weights)
    return LearningCurve(
        head=learner.head,
        member=learner.member,
        training_loss=training_losses,
        validation_loss=validation_losses,
        validation_auc=aucs,
        chosen_epoch=best_epoch,
    )


def macro_auc(logits: Tensor, labels: Tensor) -> float:
    """The mean over classes of the AUC of each against the rest."""
    truth = functional.one_hot(labels, logits.shape[1])
    return float(roc_auc_score(truth.numpy(), logits.double().log_softmax(-1).numpy()))


def _train_epoch(
    learner: Learner, train: Sequence[LabelledBag], prepare: Callable[[Tensor], Tensor], progress: float
) -> float:
    learner.module.train()
    losses = []
    for batch in torch.randperm(len(train)).split(learner.batch_bags):
        bags = [train[index] for index in batch.tolist()]
        loss = learner.loss((prepare(bag.read()) for bag in bags), [bag.label for bag in bags], progress)
        learner.optimiser.zero_grad()
        loss.backward()
        learner.optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses).mean().item()
