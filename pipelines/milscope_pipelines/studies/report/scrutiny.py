"""Checks on a model's score: by patient, and against the site alone, chance, the baseline and an original."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from milscope.cohorts.samples import Per, Sample, samples_of
from milscope.cohorts.splits import Fold
from milscope.reports import metrics
from milscope.reports.answers import ANSWERS, BASELINE, MODEL, Answer, answers_of, outcome_of
from milscope.reports.metrics import SHARED_TRAINING
from milscope.reports.schema import Comparison, Development, Estimate, Original, Screening, Sites
from milscope.reports.wording import (
    BASELINE_TITLE,
    METRIC_TITLES,
    difference_text,
    estimate_text,
)
from milscope.schemas.base import Notice
from milscope.schemas.model_card import NO_BETTER_THAN_CHANCE, ModelCard
from milscope.schemas.task import Outcome
from milscope_models.tasks import task_of
from milscope_pipelines.studies.scoring import Scored

# Warn that the site predicts the target if its score is this far above chance, and its whole interval is
# above chance.
TELLING_SITE_MARGIN = 0.1
NOTABLE_LOSS = 0.02  # in the task's main score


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
    if score and score.low <= chance and score.value == 1:
        yield Notice(
            code="too_few_samples",
            message=f"The model's {title} is perfect, but {comparison.samples} samples are too few to show "
            "that it is better than chance. Cross-validate it with `folds`, or add patients.",
        )
    elif score and score.low <= chance:
        yield Notice(
            code=NO_BETTER_THAN_CHANCE,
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
