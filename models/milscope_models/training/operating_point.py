"""Chooses the threshold that gives a sensitivity, from bags that the scoring networks did not learn from."""

import math
from collections.abc import Sequence

import numpy as np

from milscope.checked_tiles import CheckedTiles
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress
from milscope.schemas.task import OperatingPoint
from milscope_models.heads.learning.tile_pool import NO_FOLD, LabelledBag
from milscope_models.slide_model import SlideModel


def with_operating_point(
    model: SlideModel,
    bags: Sequence[LabelledBag],
    sensitivity: float,
    folds: Sequence[int] | None,
    report: ReportProgress,
) -> SlideModel:
    """`folds` says which network of the ensemble lacked each bag. Give None if all of them lacked all."""
    negative = model.card.clear_class
    assert negative, "the plan has checked that there is one"
    judges = {fold: _one_network(model, fold) for fold in set(folds or ()) - {NO_FOLD}}
    chances: dict[bool, list[float]] = {True: [], False: []}
    for at, bag in enumerate(bags):
        report("choosing the threshold", at, len(bags))
        if judge := model if folds is None else judges.get(folds[at]):
            checked = None if bag.tiles is None else CheckedTiles.unchecked(bag.tiles)
            probabilities = judge.predict(np.asarray(bag.features), checked).outcome.probabilities
            chance = sum(each for name, each in probabilities.items() if name != negative)
            chances[bag.target != negative].append(min(chance, 1))
    if not chances[True]:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            "`sensitivity` needs positive slides among the validation rows. Add some.",
        )
    threshold = threshold_for(sensitivity, chances[True], chances[False])
    return model.with_card(
        operating_point=OperatingPoint(negative=negative, threshold=threshold, sensitivity=sensitivity)
    )


def threshold_for(sensitivity: float, positives: Sequence[float], negatives: Sequence[float]) -> float:
    """A new positive scores below the k-th lowest of n with the chance k / (n + 1), which may be missed.

    The threshold then drops halfway to the next negative, which finds more positives at no cost that is seen.
    """
    rank = max(1, math.floor(round((1 - sensitivity) * (len(positives) + 1), 9)))
    lowest_found = sorted(positives)[rank - 1]
    return (lowest_found + max((it for it in negatives if it < lowest_found), default=0)) / 2


def _one_network(model: SlideModel, fold: int) -> SlideModel:
    alone = model.with_card(ensemble_size=1)
    for head in model.card.heads:
        alone.network.ensemble(head)[0].load_state_dict(model.network.ensemble(head)[fold].state_dict())
    return alone
