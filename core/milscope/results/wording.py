"""A result in words, the same in pictures, the report and the terminal."""

import math

from milscope.schemas.base import Notice
from milscope.schemas.result import Result

TRAINED_ON_SLIDE = Notice(
    code="trained_on_slide",
    message="The model was trained on this slide, so its result and maps flatter the model.",
)


def describe_figures(result: Result) -> str:
    """The figures behind the call: each class's probability, the number, or the hazard."""
    if result.value is not None:
        return f"{result.target or 'value'} {result.value:.4g}"
    if result.risk is not None:
        return f"{math.exp(result.risk):.2f}× the median hazard"
    return ", ".join(f"{name} {chance:.2f}" for name, chance in result.probabilities.items())


def describe_scope(result: Result) -> list[str]:
    """A sentence if the result was held out in a study, and one if an outline limited it."""
    sentences = []
    if held_out := result.held_out:
        part = "the test set" if held_out.fold is None else f"fold {held_out.fold}"
        sentences.append(f"Held-out result, from {part}. True label: {held_out.label}.")
    if outline := result.outline:
        # Rounded down, so that 100% means all of it.
        percent = math.floor(round(100 * outline.tissue_share, 6))
        sentences.append(f"An outline limited the analysis to {percent or 'under 1'}% of the tissue.")
    return sentences
