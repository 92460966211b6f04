"""Checks on a model's score: by patient, against the site alone, and against chance and the baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from milscope.cohorts.samples import Per, Sample, samples_of
from milscope.cohorts.splits import Fold
from milscope.reports.schema import Comparison, Sites
from milscope.reports.wording import (
    BASELINE_TITLE,
    METRIC_TITLES,
    difference_text,
    estimate_text,
)
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import Outcome
from milscope_pipelines.studies.report.answers import ANSWERS, MODEL, Answer

# Warn that the site predicts the target if its score is this far above chance, and its whole interval is
# above chance.
TELLING_SITE_MARGIN = 0.1


def by_patient(answers: Sequence[Answer], card: ModelCard) -> list[Answer]:
    """One answer for each patient: the mean of the slides' or, with a negative class, the most suspicious.

    With a negative class a patient has the label of any positive slide. Patients whose slides
    still differ in their target are left out.
    """
    patients = defaultdict(list)
    for answer in answers:
        patients[answer.sample.case].append(answer)
    joined = []
    for own in patients.values():
        telling = [answer for answer in own if answer.sample.target != card.negative_class] or own
        if len({answer.sample.target for answer in telling}) == 1:
            outcomes = {who: _joined([it.outcomes[who] for it in own], card) for who in own[0].outcomes}
            joined.append(Answer(telling[0].sample, own[0].fold, outcomes))
    return joined


def guesses_from_site(folds: Sequence[Fold], per: Per, card: ModelCard) -> list[Answer]:
    """Answer each test sample with its site's class shares, mean or rate of events in the other folds."""
    guesses = []
    for fold in folds:
        learning = samples_of(fold.learning, per)
        rows = np.array([_as_row(sample, card) for sample in learning])
        sites = np.array([sample.slides[0].site for sample in learning])
        for sample in samples_of(fold.test, per):
            own = rows[sites == sample.slides[0].site]
            # One average sample is added, so that a small or unseen site is near the cohort's mean.
            mean = (own.sum(axis=0) + rows.mean(axis=0)) / (len(own) + 1)
            figures = [mean[1] / (mean[0] or 1)] if card.task == "survival" else mean.tolist()
            guesses.append(Answer(sample, fold.name, {MODEL: _outcome(figures, card)}))
    return guesses


def findings(comparison: Comparison, sites: Sites | None, card: ModelCard) -> Iterator[Notice]:
    """Reasons to doubt the model, the gravest first."""
    title, chance = METRIC_TITLES[comparison.metric], ANSWERS[card.task].chance
    score, difference = comparison.model, comparison.difference
    if score and score.low <= chance:
        yield Notice(
            code="no_better_than_chance",
            message=f"The model is no better than chance, as far as these {comparison.samples} samples can "
            f"show: its {title} is {estimate_text(score)}, and guessing gives {chance:g}.",
        )
    if difference and difference.low <= 0 and list(comparison.heads) != ["linear"]:
        verdict = "worse" if difference.high < 0 else "no better"
        doubt = "" if difference.high < 0 else ", as far as these samples can show"
        yield Notice(
            code="no_better_than_baseline",
            message=f"The model is {verdict} than a {BASELINE_TITLE.lower()}{doubt}: the difference in "
            f"{title} is {difference_text(difference)}.",
        )
    if sites and score:
        held_out, alone, signs = sites.held_out and sites.held_out.model, sites.site_alone, []
        if held_out and held_out.high < score.value:
            signs.append(
                f"With whole sites held out, the {title} falls from {score.value:.3f} to "
                f"{estimate_text(held_out)}: expect that at a new site."
            )
        if alone and alone.low > chance and alone.value >= chance + TELLING_SITE_MARGIN:
            signs.append(
                f"The site alone predicts the target ({title} {alone.value:.3f}), so the model may have "
                "learned to recognise sites."
            )
        if signs:
            yield Notice(code="depends_on_site", message=" ".join(signs))


def _joined(outcomes: Sequence[Outcome], card: ModelCard) -> Outcome:
    if negative := card.negative_class:
        return min(outcomes, key=lambda outcome: outcome.probabilities[negative])
    return _outcome(np.mean([list(outcome.figures.values()) for outcome in outcomes], axis=0).tolist(), card)


def _as_row(sample: Sample, card: ModelCard) -> list[float]:
    target = sample.target
    if isinstance(target, str):
        return [float(target == name) for name in card.classes]
    return list(target) if isinstance(target, tuple) else [target]


def _outcome(figures: Sequence[float], card: ModelCard) -> Outcome:
    if card.task == "classes":
        return Outcome(probabilities=dict(zip(card.classes, figures, strict=True)))
    return Outcome(value=figures[0]) if card.task == "number" else Outcome(risk=figures[0])
