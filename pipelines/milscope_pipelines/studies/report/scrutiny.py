"""Checks on a model's score: by patient, against the site alone, and against chance and the baseline."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from milscope.cohorts.samples import Per, Sample, samples_of
from milscope.cohorts.splits import Fold
from milscope.reports.answers import ANSWERS, MODEL, Answer, outcome_of
from milscope.reports.metrics import SHARED_TRAINING
from milscope.reports.schema import Comparison, Development, Estimate, Screening, Sites
from milscope.reports.wording import (
    BASELINE_TITLE,
    METRIC_TITLES,
    difference_text,
    estimate_text,
)
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import Outcome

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
            guesses.append(Answer(sample, fold.name, {MODEL: outcome_of(figures, card)}))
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
        if alone and is_telling(alone, card):
            signs.append(
                f"The site alone predicts the target ({title} {alone.value:.3f}), so the model may have "
                "learned to recognise sites."
            )
        if signs:
            yield Notice(code="depends_on_site", message=" ".join(signs))


def is_telling(site_alone: Estimate, card: ModelCard) -> bool:
    chance = ANSWERS[card.task].chance
    return site_alone.low > chance and site_alone.value >= chance + TELLING_SITE_MARGIN


def development_of(card: ModelCard, metric: str) -> Development | None:
    """Return the figures that the model's own report put on its card, if there are any."""
    for way in ("test", "cross_validated"):
        own = {key.removeprefix(f"{way}_"): it for key, it in card.metrics.items() if key.startswith(way)}
        if metric in own:
            return Development.model_validate(
                own
                | {"way": way, "score": own[metric], "low": own.get(f"{metric}_low")}
                | {"sites_held_out": card.metrics.get(f"sites_held_out_{metric}")}
            )
    return None


def fall_since(development: Development, comparison: Comparison) -> Iterator[Notice]:
    """Find a fall that the sampling of the two sets of patients does not explain."""
    if not (score := comparison.model):
        return
    earlier = development.score - (development.low or development.score)
    earlier *= SHARED_TRAINING if development.way == "cross_validated" else 1
    margin = math.hypot(earlier, score.high - score.value)
    if development.score - score.value > margin:
        yield Notice(
            code="worse_than_development",
            message=f"The {METRIC_TITLES[comparison.metric]} falls from {development.score:.3f} in "
            f"development to {estimate_text(score)} on these slides.",
        )


def short_of_sensitivity(screening: Screening, card: ModelCard) -> Iterator[Notice]:
    point, found = card.operating_point, screening.sensitivity
    if point and found and found.high < point.sensitivity:
        yield Notice(
            code="short_of_sensitivity",
            message=f"The threshold was chosen for a sensitivity of {point.sensitivity:g}, but on these "
            f"slides it gives {estimate_text(found)}.",
        )


def _joined(outcomes: Sequence[Outcome], card: ModelCard) -> Outcome:
    if negative := card.negative_class:
        return min(outcomes, key=lambda outcome: outcome.probabilities[negative])
    return outcome_of(
        np.mean([list(outcome.figures.values()) for outcome in outcomes], axis=0).tolist(), card
    )


def _as_row(sample: Sample, card: ModelCard) -> list[float]:
    target = sample.target
    if isinstance(target, str):
        return [float(target == name) for name in card.classes]
    return list(target) if isinstance(target, tuple) else [target]
