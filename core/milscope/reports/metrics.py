"""Scores of a model's answers, with 95% intervals from resampling patients.

Each score is written over a matrix of weights, (resamples, samples), because a thousand calls of a
library for each score take minutes. Tests hold each against scikit-learn, SciPy or torchsurv. A score has
one value for each row of weights, and is NaN where that row's samples do not define it.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest, t

from milscope.reports.schema import Estimate

RESAMPLES = 1000
# In cross-validation each patient also trains the models that score the others, so a chance likeness of two
# patients counts twice. With no signal that doubles the variance, which the usual formulas miss.
SHARED_TRAINING = 2**0.5
NO_CALL = -1
EVENTS_AT_ONCE = 512  # bounds the memory that pairs of samples take

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


def resample(patients: Sequence[str]) -> Floats:
    """Return how often each sample is drawn in each resample. The first row is the cohort itself."""
    names, patient_of = np.unique(patients, return_inverse=True)
    return np.vstack([np.ones(len(patients)), _draws(len(names))[:, patient_of]])


@lru_cache(maxsize=2)  # a report resamples the same patients several times
def _draws(count: int) -> Indices:
    return np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), size=RESAMPLES)


def estimate(scores: Floats, trials: int = 0) -> Estimate | None:
    """Return a score with its 95% interval. For a proportion, give the number of patients as `trials`."""
    value = float(scores[0])
    if np.isnan(value):
        return None
    low, high = np.nanpercentile(scores, [2.5, 97.5])
    if low == high >= 0 and trials:
        # All resamples agree, as with a perfect score, so the bootstrap interval has no width. Use Wilson's.
        low, high = binomtest(round(value * trials), trials).proportion_ci(method="wilson")
    return Estimate(value=value, low=min(low, value), high=max(high, value))


def interval_and_p(
    value: float, standard_error: float, is_cross_validated: bool, freedom: float = np.inf
) -> tuple[Estimate, float]:
    """Return the value's 95% interval, and the two-sided p of its being 0."""
    error = standard_error * (SHARED_TRAINING if is_cross_validated else 1)
    margin, p = t.isf(0.025, freedom) * error, 2 * t.sf(abs(value) / error, freedom) if error else 1.0
    return Estimate(value=value, low=value - margin, high=value + margin), p


def paired_difference(
    scores: Floats, patients: int, folds_averaged: int, is_cross_validated: bool
) -> tuple[Estimate, float] | tuple[None, None]:
    """Test the difference of two scores, which is given for each resample.

    A bootstrap's spread is too small where each fold has few patients, so it is corrected as a t-test's is.
    """
    if np.isnan(scores[0]) or (freedom := patients - folds_averaged) < 1:
        return None, None
    return interval_and_p(
        scores[0], float(np.nanstd(scores) * (patients / freedom) ** 0.5), is_cross_validated, freedom
    )


def class_auc(weights: Floats, is_positive: Flags, scores: Floats) -> Floats:
    negatives = np.flatnonzero(~is_positive)
    negatives = negatives[np.argsort(scores[negatives])]
    weight_below = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
    below = np.searchsorted(scores[negatives], scores[is_positive], side="left")
    at_or_below = np.searchsorted(scores[negatives], scores[is_positive], side="right")
    positives = weights[:, is_positive]
    wins = (positives * (weight_below[:, below] + weight_below[:, at_or_below])).sum(axis=1) / 2
    return ratio(wins, positives.sum(axis=1) * weight_below[:, -1])


def auc(weights: Floats, labels: Indices, probabilities: Floats) -> Floats:
    """The mean over the classes present of each one's AUC against the rest."""
    each = [class_auc(weights, labels == label, probabilities[:, label]) for label in np.unique(labels)]
    return np.asarray(np.mean(each, axis=0))


def macro_f1(weights: Floats, labels: Indices, calls: Indices) -> Floats:
    """Return the mean F1 of the classes. A sample with no call is a false negative of its class."""
    scores = []
    for label in np.unique(labels):
        is_true, is_called = labels == label, calls == label
        scores.append(ratio(2 * (weights @ (is_true & is_called)), weights @ is_true + weights @ is_called))
    return np.asarray(np.mean(scores, axis=0))


def quadratic_kappa(weights: Floats, truths: Floats, calls: Floats) -> Floats:
    """Cohen's kappa with quadratic weights, of grades given as their positions."""
    mean_truth, mean_square = mean(weights, truths), mean(weights, truths**2)
    by_chance = mean_square + mean(weights, calls**2) - 2 * mean_truth * mean(weights, calls)
    has_two_grades = mean_square - mean_truth**2 > 1e-9
    return np.where(has_two_grades, 1 - ratio(mean(weights, (truths - calls) ** 2), by_chance), np.nan)


def share(weights: Floats, counted: Flags, among: Flags) -> Floats:
    return ratio(weights @ (counted & among), weights @ among)


def concordance(weights: Floats, times: Floats, events: Flags, risks: Floats, folds: Indices) -> Floats:
    """Harrell's C-index. Only pairs of one fold count, since each fold's model has a scale of its own."""
    agreeing, pairs = np.zeros(len(weights)), np.zeros(len(weights))
    with_event = np.flatnonzero(events)
    for start in range(0, len(with_event), EVENTS_AT_ONCE):
        first = with_event[start : start + EVENTS_AT_ONCE]
        outlives = (times[:, None] > times[first]) | ((times[:, None] == times[first]) & ~events[:, None])
        is_pair = outlives & (folds[:, None] == folds[first])
        agreement = (np.sign(risks[first] - risks[:, None]) + 1) / 2
        agreeing += (weights @ (is_pair * agreement) * weights[:, first]).sum(axis=1)
        pairs += (weights @ is_pair * weights[:, first]).sum(axis=1)
    return ratio(agreeing, pairs)


def correlation(weights: Floats, truths: Floats, values: Floats) -> Floats:
    """Pearson's r. A model that gives every sample the same value scores 0."""
    x, y = (column - column[0] for column in (truths, values))  # equal values then give exact zeros
    x, y = (column - mean(weights, column)[:, None] for column in (x, y))
    covariance, x_spread, y_spread = ((weights * product).sum(axis=1) for product in (x * y, x * x, y * y))
    r = np.nan_to_num(ratio(covariance, np.sqrt(x_spread * y_spread))).clip(-1, 1)
    # With only two samples, r is always 1 or -1, so it is left undefined.
    return np.where((x_spread > 0) & (np.count_nonzero(weights, axis=1) > 2), r, np.nan)


def mean(weights: Floats, values: Floats) -> Floats:
    return ratio(weights @ values, weights.sum(axis=1))


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)
