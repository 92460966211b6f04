"""A result in words, the same in pictures, the report and the terminal."""

import math

from milscope.schemas.assessment import CAUSE_WORDS, Assessment
from milscope.schemas.base import Notice
from milscope.schemas.result import Result

TRAINED_ON_SLIDE = Notice(
    code="trained_on_slide",
    message="The model was trained on this slide, so its result and maps flatter the model.",
)
NO_CALL_CAUTION = "Do not rely on the numbers and maps here."
_CHECKS = {"focus": "focus", "ink": "ink", "unreadable": "damage", "unfamiliar": "unfamiliar tissue"}


def describe_figures(result: Result) -> str:
    """The figures behind the call: each class's probability, the number, or the hazard."""
    if result.value is not None:
        return f"{result.target or 'value'} {result.value:.4g}"
    if result.risk is not None:
        return f"{math.exp(result.risk):.2f}× the median hazard"
    return ", ".join(f"{name} {chance:.2f}" for name, chance in result.probabilities.items())


def describe_model(result: Result) -> str:
    """The model's name, and a pixel size that was typed, which tells two of its analyses apart."""
    made = result.provenance
    return f"{made.model}, at {made.mpp:g} µm/px" if made.mpp_source == "user" else made.model


def describe_chance(probability: float) -> str:
    """A percentage as the viewer writes it, which never rounds to a certainty."""
    return ">99.9%" if probability > 0.999 else "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def describe_scope(result: Result) -> list[str]:
    """Sentences that say what the result covers: its fold, its outline, and the tissue that was assessed."""
    sentences = []
    if held_out := result.held_out:
        part = "the test set" if held_out.fold is None else f"fold {held_out.fold}"
        sentences.append(f"Held-out result, from {part}. True label: {held_out.label}.")
    if outline := result.outline:
        sentences.append(
            f"An outline limited the analysis to {_percent(outline.tissue_share)} of the tissue."
        )
    if not result.provenance.detect_tissue:
        sentences.append("Tissue detection was off.")
    if assessment := result.assessment:
        is_negative = result.prediction is not None and result.prediction == result.negative_class
        if is_negative or assessment.not_assessed:
            sentences.append(_describe_coverage(assessment))
        if assessment.not_checked:
            unchecked = " or ".join(_CHECKS[cause] for cause in assessment.not_checked)
            sentences.append(f"Tiles were not checked for {unchecked}.")
    return sentences


def _describe_coverage(assessment: Assessment) -> str:
    missed = [
        f"{CAUSE_WORDS[cause]} " + (f"{part.area_mm2:.3g} mm²" if part.area_mm2 else f"{part.share:.1%}")
        for cause, part in assessment.not_assessed.items()
    ]
    share = _percent(assessment.assessed_share) if assessment.assessed_share else "none"
    return f"Assessed: {share} of the tissue." + (f" Not assessed: {', '.join(missed)}." if missed else "")


def _percent(share: float) -> str:
    """Rounded down, so that 100% means all of it."""
    return f"{math.floor(round(100 * share, 6)) or 'under 1'}%"
