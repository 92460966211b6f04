"""What a model answered for held-out samples, and the scores of those answers in each task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from milscope.cohorts.samples import Sample
from milscope.reports import metrics
from milscope.reports.metrics import NO_CALL, Flags, Floats, estimate
from milscope.reports.schema import (
    CalibrationBin,
    CalibrationCurve,
    ClassScores,
    Comparison,
    Estimate,
    Metric,
    RiskGroups,
    Scores,
    Screening,
    SurvivalCurve,
)
from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import Outcome, TaskName, class_called

# Keys of `Answer.outcomes`, besides the heads' names.
MODEL, BASELINE = "the model", "the baseline"
# A mean over smaller folds rests on a few pairs of patients, and can be far from the score of them all.
FEWEST_IN_A_FOLD, FEWEST_OF_A_KIND = 20, 3  # patients; and those of each class, or with the event


@dataclass(frozen=True)
class Answer:
    sample: Sample
    fold: str
    outcomes: dict[str, Outcome]  # under MODEL, BASELINE or a head's name
    is_called: bool = True
    call: str | None = (
        None  # the model's, which may go by a threshold; by default it follows from the outcome
    )


class Answers(ABC):
    """Scores a set of answers.

    All scores use the same bootstrap resamples, so their differences are paired.
    """

    metric: ClassVar[Metric]
    chance: ClassVar[float]

    def __init__(self, answers: Sequence[Answer], card: ModelCard) -> None:
        self._answers, self._classes = answers, card.classes
        self._cases = np.array([answer.sample.case for answer in answers])
        self._weights = metrics.resample(self._cases.tolist())
        self._folds = np.unique([answer.fold for answer in answers], return_inverse=True)[1]
        self._targets: NDArray[Any] = np.array([answer.sample.target for answer in answers])
        self._is_called = np.array([answer.is_called for answer in answers])
        self._all = np.ones(len(answers), dtype=bool)

    @property
    def heads(self) -> list[str]:
        return [name for name in self._answers[0].outcomes if name not in (MODEL, BASELINE)]

    def scores(self, of: str = MODEL) -> Scores:
        return Scores(
            slides=sum(len(answer.sample.slides) for answer in self._answers),
            patients=self._patients(self._all),
            samples=len(self._answers),
            no_calls=np.sum(~self._is_called),
            **{self.metric: estimate(self._main(self._figures(of), self._all), self._trials())},
            **self._other_scores(of),
        )

    def main_scores(self, of: str = MODEL) -> Floats:
        """The main score in each resample: the mean over the folds if all are large, or else pooled."""
        figures = self._figures(of)
        by_fold = np.array([self._main(figures, part) for part in self._parts])
        return metrics.ratio(np.nansum(by_fold, axis=0), np.isfinite(by_fold).sum(axis=0))

    @cached_property
    def _parts(self) -> list[Flags]:
        parts, figures = [self._folds == fold for fold in np.unique(self._folds)], self._figures(MODEL)
        are_large = all(
            self._patients(part) >= FEWEST_IN_A_FOLD
            and all(self._patients(part & kind) >= FEWEST_OF_A_KIND for kind in self._kinds())
            and not np.isnan(self._main(figures, part)[0])
            for part in parts
        )
        return parts if are_large else [self._all]

    def comparison(self) -> Comparison:
        means = {name: self.main_scores(name) for name in self._answers[0].outcomes}
        estimates = {name: estimate(scores, self._trials()) for name, scores in means.items()}
        return Comparison(
            metric=self.metric,
            samples=len(self._answers),
            folds_averaged=len(self._parts),
            model=estimates[MODEL],
            baseline=estimates.get(BASELINE),
            difference=estimate(means[MODEL] - means[BASELINE]) if BASELINE in means else None,
            heads={head: estimates[head] for head in self.heads},
        )

    @abstractmethod
    def _main(self, figures: Floats, part: Flags) -> Floats:
        """The main score of a part of the samples, in each resample."""

    @abstractmethod
    def _other_scores(self, of: str) -> dict[str, Any]: ...

    def _kinds(self) -> list[Flags]:
        """The kinds of sample that the main score needs: each class, or the events."""
        return []

    def _trials(self) -> int:
        return min(map(self._patients, self._kinds()), default=0)

    def _figures(self, of: str) -> Floats:
        """Return the predictions of `of`, with the shape (samples, classes) or (samples, 1)."""
        return np.array([list(answer.outcomes[of].figures.values()) for answer in self._answers])

    def _patients(self, among: Flags) -> int:
        return len(set(self._cases[among]))


class ClassAnswers(Answers):
    metric: ClassVar[Metric] = "auc"
    chance = 0.5
    task: ClassVar[TaskName] = "classes"

    def __init__(self, answers: Sequence[Answer], card: ModelCard) -> None:
        super().__init__(answers, card)
        self._labels = np.array([self._classes.index(target) for target in self._targets])

    def class_scores(self, label: int) -> ClassScores:
        probabilities = self._figures(MODEL)
        calls, is_true = self._calls(MODEL), self._labels == label
        return ClassScores(
            slides=is_true.sum(),
            called={name: np.sum(calls[is_true] == index) for index, name in enumerate(self._classes)},
            no_calls=np.sum(is_true & ~self._is_called),
            auc=estimate(metrics.class_auc(self._weights, is_true, probabilities[:, label]), self._trials()),
            sensitivity=self._share(calls == label, among=is_true),
            precision=self._share(is_true, among=calls == label),
        )

    def screening(self, negative: str) -> Screening:
        calls, clear = self._calls(MODEL), self._classes.index(negative)
        is_positive, is_flagged = self._labels != clear, self._is_called & (calls != clear)
        return Screening(
            negative=negative,
            prevalence=is_positive.mean(),
            sensitivity=self._share(is_flagged, among=is_positive),
            specificity=self._share(calls == clear, among=~is_positive),
            positive_predictive_value=self._share(is_positive, among=is_flagged),
            negative_predictive_value=self._share(~is_positive, among=calls == clear),
        )

    def calibration(self, of_class: str | None) -> CalibrationCurve:
        probabilities = self._figures(MODEL)
        asked = probabilities.argmax(axis=1) if of_class is None else self._classes.index(of_class)
        predicted, came_true = probabilities[np.arange(len(self._labels)), asked], self._labels == asked
        bin_count = 10 if len(predicted) >= 200 else 5
        bin_of = np.minimum((predicted * bin_count).astype(int), bin_count - 1)
        bins = [
            CalibrationBin(
                slides=held.sum(), predicted=predicted[held].mean(), observed=came_true[held].mean()
            )
            for held in (bin_of == index for index in np.unique(bin_of))
        ]
        error = sum(one.slides * abs(one.predicted - one.observed) for one in bins) / len(predicted)
        return CalibrationCurve(of_class=of_class, bins=bins, expected_error=error)

    def _main(self, figures: Floats, part: Flags) -> Floats:
        return metrics.auc(self._weights[:, part], self._labels[part], figures[part])

    def _other_scores(self, of: str) -> dict[str, Any]:
        figures, calls = self._figures(of), self._calls(of)
        squared_errors = (figures - np.eye(len(self._classes))[self._labels]) ** 2
        return {
            "macro_f1": estimate(metrics.macro_f1(self._weights, self._labels, calls), self._trials()),
            "accuracy": self._share(calls == self._labels, among=self._all),
            "accuracy_of_calls": self._share(calls == self._labels, among=self._is_called),
            "brier": squared_errors.sum(axis=1).mean() / 2,
        }

    def _kinds(self) -> list[Flags]:
        return [self._labels == label for label in np.unique(self._labels)]

    def _calls(self, of: str) -> metrics.Indices:
        """A head alone has no threshold."""
        calls = self._plain_calls(self._figures(of))
        for at, answer in enumerate(self._answers):
            if of == MODEL and answer.call:
                calls[at] = self._classes.index(answer.call)
        return np.where(self._is_called, calls, NO_CALL)

    def _plain_calls(self, figures: Floats) -> metrics.Indices:
        called = (class_called(dict(zip(self._classes, row, strict=True)), self.task) for row in figures)
        return np.array([self._classes.index(name) for name in called])

    def _share(self, counted: Flags, among: Flags) -> Estimate | None:
        return estimate(metrics.share(self._weights, counted, among), self._patients(among))


class GradeAnswers(ClassAnswers):
    metric, chance, task = "kappa", 0, "grade"

    def _main(self, figures: Floats, part: Flags) -> Floats:
        grades = (it.astype(float) for it in (self._labels[part], self._plain_calls(figures[part])))
        return metrics.quadratic_kappa(self._weights[:, part], *grades)

    def _other_scores(self, of: str) -> dict[str, Any]:
        auc = estimate(super()._main(self._figures(of), self._all), self._trials())
        return super()._other_scores(of) | {"auc": auc}


class NumberAnswers(Answers):
    metric, chance = "pearson_r", 0

    def _main(self, figures: Floats, part: Flags) -> Floats:
        return metrics.correlation(self._weights[:, part], self._targets[part], figures[part, 0])

    def _other_scores(self, of: str) -> dict[str, Any]:
        return {"mae": estimate(metrics.mean(self._weights, np.abs(self._figures(of)[:, 0] - self._targets)))}


class SurvivalAnswers(Answers):
    metric, chance = "c_index", 0.5

    def __init__(self, answers: Sequence[Answer], card: ModelCard) -> None:
        super().__init__(answers, card)
        self._times, self._events = self._targets[:, 0], self._targets[:, 1].astype(bool)

    def risk_groups(self) -> RiskGroups:
        """Each patient counts once, with the mean risk of their slides and their longest follow-up."""
        patient_of = np.unique(self._cases, return_inverse=True)[1]
        is_high = np.bincount(patient_of, self._figures(MODEL)[:, 0]) > 0
        in_order = np.lexsort((self._events, self._times, patient_of))
        longest = in_order[np.bincount(patient_of).cumsum() - 1]
        all_times, all_events = self._times[longest], self._events[longest]
        groups = {name: part for name, part in (("low risk", ~is_high), ("high risk", is_high)) if part.any()}
        follow_ups = {
            name: stats.CensoredData.right_censored(all_times[part], ~all_events[part])
            for name, part in groups.items()
        }
        curves = {}
        for name, part in groups.items():
            curve, times, events = stats.ecdf(follow_ups[name]).sf, all_times[part], all_events[part]
            curves[name] = SurvivalCurve(
                samples=len(times),
                events=events.sum(),
                times=curve.quantiles,
                surviving=curve.probabilities,
                at_risk=len(times) - np.searchsorted(np.sort(times), curve.quantiles),
                censored=np.isin(curve.quantiles, times[~events]).tolist(),
            )
        with np.errstate(invalid="ignore"):  # with no event while both groups are at risk, p is NaN
            p = stats.logrank(*follow_ups.values()).pvalue if len(groups) == 2 else np.nan
        return RiskGroups(curves=curves, log_rank_p=None if np.isnan(p) else p)

    def _main(self, figures: Floats, part: Flags) -> Floats:
        columns = (self._times[part], self._events[part], figures[part, 0], self._folds[part])
        return metrics.concordance(self._weights[:, part], *columns)

    def _other_scores(self, of: str) -> dict[str, Any]:
        return {"events": self._events.sum()}

    def _kinds(self) -> list[Flags]:
        return [self._events]


ANSWERS: dict[TaskName, type[Answers]] = {
    "classes": ClassAnswers,
    "grade": GradeAnswers,
    "number": NumberAnswers,
    "survival": SurvivalAnswers,
}


def answers_of(answers: Sequence[Answer], card: ModelCard) -> Answers:
    return ANSWERS[card.task](answers, card)


def outcome_of(figures: Sequence[float], card: ModelCard) -> Outcome:
    if card.classes:
        return Outcome(probabilities=dict(zip(card.classes, figures, strict=True)))
    return Outcome(value=figures[0]) if card.task == "number" else Outcome(risk=figures[0])


def positive_class(card: ModelCard) -> str:
    """Of two classes, the one that is not negative, or else the second."""
    return [name for name in card.classes if name != card.negative_class][-1]
