"""Predicting the risk of an event from follow-up times, some of which are censored."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import FEWEST_EVENTS, Outcome, Target
from milscope_models.tasks.task import Task


class SurvivalTask(Task):
    """The one output is a log hazard, and the loss is Cox's partial likelihood. A target is (time, event)."""

    fewest_batch_samples = 16  # the loss compares the samples of a batch

    @property
    def quantity(self) -> str:
        return "risk"

    def card_for(self, targets: Sequence[Target], groups: Sequence[str]) -> ModelCard:
        if (events := int(self.encode(targets)[:, 1].sum())) < FEWEST_EVENTS:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"Survival needs at least {FEWEST_EVENTS} events to learn from, and has {events}. "
                "Check that `event` names the column that says who had one.",
            )
        return self.card

    def encode(self, targets: Sequence[Target]) -> Tensor:
        return torch.tensor(targets, dtype=torch.float32)

    def ranks(self, targets: Tensor) -> Tensor:
        times, events = targets.unbind(1)
        return events - times / (times.max() + 1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        times, events = targets.unbind(1)
        if len(targets) < 2 or not events.any():
            return outputs.sum() * 0
        risks = outputs[:, 0] - outputs.max().detach()  # so that the loss's exponential cannot overflow
        # Whoever is censored at the time of an event was still at risk of it. torchsurv sorts such a tie
        # either way, so it is given the order of the times, with those censorings just after the event.
        order = 1 + 2 * times.unique(return_inverse=True)[1] + (1 - events)
        with warnings.catch_warnings(action="ignore"):  # torchsurv warns on import, and of every tie in time
            from torchsurv.loss.cox import neg_partial_log_likelihood

            total: Tensor = neg_partial_log_likelihood(
                risks.clamp(min=-60), events.bool(), order, reduction="sum"
            )
        return total / events.sum()

    def mean_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.stack([self.loss(answer, targets) for answer in outputs.unbind(1)]).mean()

    def free_offset(self, activated: Tensor) -> float:
        return -activated.median().item()

    def outcome(self, activated: Tensor) -> Outcome:
        return Outcome(risk=activated.item())

    def call(self, outcome: Outcome) -> str:
        return "high risk" if (outcome.risk or 0) > 0 else "low risk"
