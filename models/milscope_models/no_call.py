"""When a model makes no call, and what its results must warn of. docs/calls.md gives the rules in words."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from milscope.checked_tiles import CheckedTiles, sum_around
from milscope.schemas.assessment import Flaw
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope_models.novelty import is_slide_unfamiliar
from milscope_models.suspicious_foci import ASSUMED_MARKS, suspicious_focus

Mask = NDArray[np.bool_]
MOST_MISSED_FOR_NEGATIVE_CALL = 0.05
MOST_UNFAMILIAR_FOR_FINDING = 0.25
LEAST_PROBABILITY_FROM_PART = 0.8  # of a finding, where a negative call could not have stood
MOST_MISSED_FOR_ANY_CALL = 0.5
FEWEST_TILES = 16
FEWEST_TILES_UNCALIBRATED = 4

_STATES_AND_REMEDIES = {
    Flaw.FOCUS: ("is out of focus", "Scan it again."),
    Flaw.INK: ("is under ink", "Clean the slide and scan it again."),
    Flaw.UNREADABLE: ("is unreadable", "Copy the file again from its source."),
    Flaw.UNFAMILIAR: (
        "is another tissue or stain than the model was trained on",
        "Look at the slide, then check its stain or choose a model for this tissue.",
    ),
}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a call rests on."""

    checked: CheckedTiles  # its flaws include the unfamiliar tiles
    novelty: NDArray[np.float32]
    is_marked: Mask | None  # as a lesion, by the model's map; None if there is no such map to go by
    is_negative: bool
    negative_probability: float
    is_negative_from: Callable[[Mask], bool]  # whether these tiles alone would give a negative call


def no_call_reason(card: ModelCard, evidence: Evidence) -> Notice | None:
    checked = evidence.checked
    missed = checked.missed_shares()
    if card.reference and is_slide_unfamiliar(checked, evidence.novelty, card.reference):
        return _no_call("unfamiliar_tissue", f"this slide is unlike those that {card.name} knows", missed)
    if sum(missed.values()) > MOST_MISSED_FOR_ANY_CALL:
        return _no_call("tissue_not_assessed", "most of the tissue could not be assessed", missed)
    if wrong_size := _size_reason(card, int((checked.flaws == Flaw.NONE).sum())):
        return wrong_size
    if not card.negative_class:
        return None
    if not evidence.is_negative:
        return _doubted_finding(evidence, missed)
    if sum(missed.values()) > MOST_MISSED_FOR_NEGATIVE_CALL:
        finding = f"too much of the tissue could not be assessed to call the slide {card.negative_class}"
        return _no_call("tissue_not_assessed", finding, missed)
    return _focus_reason(card, evidence)


def _no_call(code: str, finding: str, missed: dict[Flaw, float]) -> Notice:
    remedy = _STATES_AND_REMEDIES[next(iter(missed))][1]
    return Notice(code=code, message=f"No call: {finding}. {_describe(missed)} {remedy}")


def _describe(missed: dict[Flaw, float]) -> str:
    """Name the main cause, and any other of 1% or more."""
    named = [item for rank, item in enumerate(missed.items()) if not rank or item[1] >= 0.01]
    parts = [f"{100 * share:.{int(share < 0.1)}f}% {_STATES_AND_REMEDIES[flaw][0]}" for flaw, share in named]
    return f"Of the tissue, {' and '.join(parts)}."


def _size_reason(card: ModelCard, tile_count: int) -> Notice | None:
    fewest = FEWEST_TILES_UNCALIBRATED
    if card.calibration:  # a row of some feature files stands for a whole region, and a few are enough
        fewest = min(FEWEST_TILES, card.calibration.fewest_tiles // 2)
    if tile_count < fewest:
        return Notice(
            code="too_few_tiles",
            message=f"No call: there is too little tissue to judge. {card.name} needs {fewest} tiles that it "
            f"can assess, and this slide has {tile_count}. Analyse more of the section.",
        )
    if card.reference and card.negative_class and tile_count > card.reference.most_tiles:
        return Notice(
            code="too_many_tiles",
            message=f"No call: this slide has {tile_count:,} tiles, and {card.name} can judge up to "
            f"{card.reference.most_tiles:,}. In so much tissue some tiles look abnormal by chance. Analyse "
            "an outlined part, or have the model calibrated on slides of this size.",
        )
    return None


def _doubted_finding(evidence: Evidence, missed: dict[Flaw, float]) -> Notice | None:
    """Other tissue often looks like a lesion, and where there is much of it some passes as familiar."""
    flaws = evidence.checked.flaws
    marked = flaws[:0] if evidence.is_marked is None else flaws[evidence.is_marked]
    is_mostly_other = (marked == Flaw.UNFAMILIAR).sum() > (marked == Flaw.NONE).sum()
    if is_mostly_other or missed.get(Flaw.UNFAMILIAR, 0) > MOST_UNFAMILIAR_FOR_FINDING:
        return _no_call("tissue_not_assessed", "what looks abnormal may only be another tissue", missed)
    is_partial = sum(missed.values()) > MOST_MISSED_FOR_NEGATIVE_CALL
    if is_partial and 1 - evidence.negative_probability < LEAST_PROBABILITY_FROM_PART:
        return _no_call("tissue_not_assessed", "the signs are too weak to rest on part of the slide", missed)
    if _rests_on_the_rim(evidence):
        finding = "all that looks abnormal lies beside tissue that could not be assessed"
        return _no_call("tissue_not_assessed", finding, missed)
    return None


def _rests_on_the_rim(evidence: Evidence) -> bool:
    """A tile on the rim of a flawed region has some of the flaw, too little to be noticed."""
    tiles, flaws = evidence.checked.tiles, evidence.checked.flaws
    is_flawed = (flaws != Flaw.NONE) & (flaws != Flaw.GLASS)
    if not tiles.has_positions or is_flawed.sum() < 2:
        return False
    is_clear = (flaws == Flaw.NONE) & (sum_around(tiles, is_flawed) < 2)
    return not is_clear.any() or evidence.is_negative_from(is_clear)


def _focus_reason(card: ModelCard, evidence: Evidence) -> Notice | None:
    """Unfamiliar tiles make no finding, but may be a lesion of a kind that the model has not seen."""
    flaws = evidence.checked.flaws
    is_legible = (flaws == Flaw.NONE) | (flaws == Flaw.UNFAMILIAR)
    normal = (card.reference and card.reference.normal_marks) or ASSUMED_MARKS
    is_marked = is_legible & (False if evidence.is_marked is None else evidence.is_marked)
    if size := suspicious_focus(evidence.checked.tiles, is_marked, normal):
        finding = f"{size:,} tiles close together look abnormal, more than is usual on {card.negative_class} "
        finding += "slides, though the slide as a whole does not"
        if (flaws[is_marked] == Flaw.UNFAMILIAR).sum() > size / 2:
            finding += ". Many are of a tissue or stain that the model does not know"
    elif (flaws == Flaw.UNFAMILIAR).any() and not evidence.is_negative_from(is_legible):
        finding = "some tiles look abnormal, but are of a tissue or stain that the model does not know"
    else:
        return None
    return Notice(code="suspicious_focus", message=f"No call: {finding}. Look at them on the map.")


def warnings_for(card: ModelCard, checked: CheckedTiles, has_call: bool) -> list[Notice]:
    warnings = []
    if card.reference is None:
        message = (
            f"The tissue was not checked: {card.name} does not know what its training slides looked like, so "
            "it gives a call on any tissue. Have the model calibrated on reference slides."
        )
        warnings.append(Notice(code="tissue_not_checked", message=message))
    missed = checked.missed_shares()
    if has_call and sum(missed.values()) > MOST_MISSED_FOR_NEGATIVE_CALL:
        message = f"The call rests on part of the slide. {_describe(missed)}"
        warnings.append(Notice(code="partly_assessed", message=message))
    covered, tile_count = card.calibration, len(checked.tiles)
    is_large = covered and card.negative_class and tile_count > covered.most_tiles * 2
    if covered and (is_large or tile_count < covered.fewest_tiles / 2):
        message = (
            f"This slide has {tile_count:,} tiles, and {card.name} was calibrated on slides of "
            f"{covered.fewest_tiles:,} to {covered.most_tiles:,}. Trust its probabilities less."
        )
        warnings.append(Notice(code="unusual_size", message=message))
    return warnings
