"""Fits a calibration, and each head's share of the answer, to held-out slides."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from milscope.schemas.model_card import Calibration, HeadCalibration, HeadName, Heads
from milscope_models.network import SlideNetwork, TileSummary
from milscope_models.slide_model import SlideModel
from milscope_models.training.bags import LabelledBag, check_classes

PASTED_NEGATIVES = (2, 9)


class ScoredBag(NamedTuple):
    logits: dict[HeadName, Tensor]
    tile_count: int
    label: int


class SummarisedBag(NamedTuple):
    summary: TileSummary
    label: int


def calibrate_model(
    model: SlideModel,
    bags: Sequence[LabelledBag],
    *,
    paste: bool = True,
    top_exponents: Sequence[float] = (0, 0.25, 0.5),
) -> SlideModel:
    """Choose how TargetedMIL pools its tiles, the calibration and the heads' weights.

    With `paste` and a negative class, the calibration also covers slides ten times the size of these.
    """
    check_classes(bags, model.card.classes, "calibration")
    summaries = _summarise(model, bags)
    candidates = []
    for heads in _poolings(model.network.heads, top_exponents):
        candidate = model.with_card(heads=heads)
        scored = _score(candidate.network, summaries, paste=paste and model.card.negative_class is not None)
        candidates.append((*fit_calibration(scored, len(bags)), heads))
    calibration, _, heads = min(candidates, key=lambda candidate: candidate[1])
    return model.with_card(heads=heads, calibration=calibration)


def _poolings(heads: Heads, top_exponents: Sequence[float]) -> list[Heads]:
    if heads.targetedmil is None:
        return [heads]
    specs = [heads.targetedmil.model_copy(update={"top_exponent": exponent}) for exponent in top_exponents]
    return [heads.model_copy(update={"targetedmil": spec}) for spec in specs]


def _summarise(model: SlideModel, bags: Sequence[LabelledBag]) -> list[SummarisedBag]:
    """Attention, which is most of a summary's bytes, is dropped."""
    summaries = (model.summarise(np.asarray(bag.features)) for bag in bags)
    return [
        SummarisedBag(summary._replace(attention_scores=torch.empty(0)), bag.label)
        for summary, bag in zip(summaries, bags, strict=True)
    ]


@torch.no_grad()
def _score(network: SlideNetwork, bags: Sequence[SummarisedBag], *, paste: bool) -> list[ScoredBag]:
    """With `paste`, each bag is also scored beside negative ones, which keeps its label at a larger size."""
    rng = np.random.default_rng(0)
    negatives = [index for index, bag in enumerate(bags) if bag.label == network.negative]
    scored = []
    for index, bag in enumerate(bags):
        others = [bags[other].summary for other in rng.permutation(negatives) if other != index]
        for count in (0, *(count for count in PASTED_NEGATIVES if paste and count <= len(others))):
            summary = TileSummary.join([bag.summary, *others[:count]])
            scored.append(ScoredBag(network.slide_logits(summary), summary.tile_count, bag.label))
    return scored


def fit_calibration(bags: Sequence[ScoredBag], slide_count: int) -> tuple[Calibration, float]:
    """The calibration and its loss. The bags come from `slide_count` slides, which limits its confidence."""
    counts = [bag.tile_count for bag in bags]
    typical = round(statistics.geometric_mean(counts))
    sizes = torch.tensor([math.log(count / typical) for count in counts], dtype=torch.float64)
    logits = {name: torch.stack([bag.logits[name] for bag in bags]).double() for name in bags[0].logits}
    class_count = next(iter(logits.values())).shape[1]
    truth = functional.one_hot(torch.tensor([bag.label for bag in bags]), class_count).double()
    # Platt's smoothing: a few slides that separate perfectly do not justify certainty.
    doubt = class_count / (slide_count + 2 * class_count)
    targets = truth * (1 - doubt) + doubt / class_count

    fitted = {name: _fit_head(values, sizes, targets, slide_count) for name, values in logits.items()}
    probabilities = torch.stack([head_probabilities for _, head_probabilities in fitted.values()])
    shares = torch.linspace(0.05, 0.95, 19, dtype=torch.float64)
    weightings = torch.stack([shares, 1 - shares], 1) if len(fitted) == 2 else shares.new_ones(1, 1)
    losses = -(torch.einsum("wh,hbc->wbc", weightings, probabilities).log() * targets).sum(2).mean(1)
    heads = {
        name: head.model_copy(update={"weight": round(weight, 2)})
        for (name, (head, _)), weight in zip(
            fitted.items(), weightings[losses.argmin()].tolist(), strict=True
        )
    }
    calibration = Calibration(
        heads=heads, typical_tiles=typical, fewest_tiles=min(counts), most_tiles=max(counts)
    )
    return calibration, losses.min().item()


def _fit_head(
    logits: Tensor, sizes: Tensor, targets: Tensor, slide_count: int
) -> tuple[HeadCalibration, Tensor]:
    """Logistic regression on standardised logits, with a weak pull towards ignoring the size."""
    logits = logits - logits.mean(1, keepdim=True)
    spread = (logits - logits.mean(0)).square().mean().sqrt().clamp(min=1e-3).item()
    standardised = logits / spread

    def calibrated(parameters: Tensor) -> Tensor:
        at_size = parameters[0] + sizes[:, None] * parameters[1]  # each bag's log scale, then its offsets
        return at_size[:, :1].exp() * standardised + at_size[:, 1:]

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = torch.tensor(values, requires_grad=True)
        rows = parameters.view(2, -1)
        penalty = rows[0, 0].square() / 4 + rows[1, 0].square() * 4 + rows[1, 1:].square().sum() / 4
        loss = functional.cross_entropy(calibrated(rows), targets) + penalty / slide_count
        return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()

    start = np.zeros((2, 1 + logits.shape[1]))
    start[0, 1:] = -standardised.mean(0).numpy()
    best = torch.from_numpy(minimize(loss_and_gradient, start.ravel(), jac=True, method="BFGS").x).view(2, -1)
    base, per_size = best.tolist()
    head = HeadCalibration(
        weight=1,
        log_scale=base[0] - math.log(spread),
        log_scale_per_size=per_size[0],
        offsets=base[1:],
        offsets_per_size=per_size[1:],
    )
    return head, calibrated(best).softmax(1)
