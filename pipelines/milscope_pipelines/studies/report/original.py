"""Compares a distilled copy with its original, on the same samples."""

from collections.abc import Iterator, Sequence

import numpy as np

from milscope.reports import metrics
from milscope.reports.answers import BASELINE, MODEL, Answer, answers_of
from milscope.reports.schema import Original
from milscope.reports.wording import METRIC_TITLES, difference_text
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope_models.tasks import task_of
from milscope_pipelines.studies.scoring import Scored

NOTABLE_LOSS = 0.02  # in the task's main score


def beside_original(
    copied: Sequence[Scored],
    original: Sequence[Scored],
    card: ModelCard,
    tiles_per_second: tuple[float | None, float | None],
    is_held_out: bool,
) -> Original:
    """Compare a copy's answers with its original's.

    `card` is the original's; the copy's speed comes first.
    """
    by_slide = {slide.name: scored.answer for scored in original for slide in scored.answer.sample.slides}
    ours = [scored.answer for scored in copied]
    theirs = [by_slide[answer.sample.slides[0].name] for answer in ours]
    pairs = list(zip(ours, theirs, strict=True))
    # Treat the original as the baseline, so that the difference is computed within each resample.
    paired = [
        Answer(own.sample, own.fold, {MODEL: own.outcomes[MODEL], BASELINE: other.outcomes[MODEL]})
        for own, other in pairs
    ]
    task, weights = task_of(card), metrics.resample([answer.sample.case for answer in ours])
    both_call = np.array([own.is_called and other.is_called for own, other in pairs])
    same = np.array(
        [task.call(own.outcomes[MODEL]) == task.call(other.outcomes[MODEL]) for own, other in pairs]
    )
    figures = np.array([[list(answer.outcomes[MODEL].figures.values()) for answer in pair] for pair in pairs])
    comparison = answers_of(paired, card).comparison()
    return Original(
        name=card.name,
        weights_sha256=card.weights_sha256,
        is_held_out=is_held_out,
        scores=answers_of(theirs, card).scores(),
        score=comparison.baseline,
        difference=comparison.difference,
        same_calls=None
        if card.task == "number"
        else metrics.estimate(metrics.share(weights, same, both_call), int(both_call.sum())),
        mean_gap=np.abs(figures[:, 0] - figures[:, 1]).max(axis=1).mean(),
        copy_tiles_per_second=tiles_per_second[0],
        tiles_per_second=tiles_per_second[1],
    )


def doubts_of_copy(original: Original, metric: str) -> Iterator[Notice]:
    if not original.is_held_out:
        yield Notice(
            code="original_learned_from_test",
            message=f"{original.name} learned from every slide of the table, the test slides too. Its score "
            "here is too high, and the copy's may be. Evaluate both on other patients.",
        )
    elif original.difference and original.difference.value < -NOTABLE_LOSS:
        yield Notice(
            code="worse_than_original",
            message=f"The copy scores lower than {original.name}: the difference in "
            f"{METRIC_TITLES[metric]} is {difference_text(original.difference)}. More slides or more steps "
            "may close the gap.",
        )
