"""Slide-level scores, with 95% intervals from resampling patients.

Each score is written over a matrix of slide weights, one row per resample, because a thousand
calls of scikit-learn for each score take minutes. Tests hold the two against each other.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from milscope.schemas.base import Schema

RESAMPLES = 1000
NO_CALL = -1

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class Estimate(Schema):
    value: float
    low: float
    high: float


class Scorer:
    """Scores answers against one set of labels. A score is None where the labels do not define it."""

    def __init__(self, labels: Indices, patients: Sequence[str]) -> None:
        self._labels = labels
        self._present = np.unique(labels)
        names, patient_of = np.unique(patients, return_inverse=True)
        even = np.full(len(names), 1 / len(names))
        draws = np.random.default_rng(0).multinomial(len(names), even, size=RESAMPLES)
        # The first row is the sample itself.
        self._weights = np.vstack([np.ones(len(labels)), draws[:, patient_of]])
        self._patient_of = patient_of

    def auc(self, probabilities: Floats) -> Estimate | None:
        """The mean over the classes present of each one's AUC against the rest."""
        aucs = [self._auc(probabilities[:, label], label) for label in self._present]
        return self._estimate(np.mean(aucs, axis=0), self._patients_of_rarest_class())

    def class_auc(self, probabilities: Floats, label: int) -> Estimate | None:
        return self._estimate(self._auc(probabilities[:, label], label), self._patients_of_rarest_class())

    def macro_f1(self, calls: Indices) -> Estimate | None:
        """A no call is a miss for its slide's class."""
        scores = []
        for label in self._present:
            is_true, is_called = self._labels == label, calls == label
            hits = self._weights @ (is_true & is_called)
            scores.append(_ratio(2 * hits, self._weights @ is_true + self._weights @ is_called))
        return self._estimate(np.mean(scores, axis=0), self._patients_of_rarest_class())

    def share(self, counted: NDArray[np.bool_], among: NDArray[np.bool_]) -> Estimate | None:
        shares = _ratio(self._weights @ (counted & among), self._weights @ among)
        return self._estimate(shares, len(set(self._patient_of[among])))

    def _auc(self, scores: Floats, label: int) -> Floats:
        is_positive = self._labels == label
        negatives = np.flatnonzero(~is_positive)
        negatives = negatives[np.argsort(scores[negatives])]
        weight_below = np.pad(self._weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
        below = np.searchsorted(scores[negatives], scores[is_positive], side="left")
        at_or_below = np.searchsorted(scores[negatives], scores[is_positive], side="right")
        positives = self._weights[:, is_positive]
        wins = (positives * (weight_below[:, below] + weight_below[:, at_or_below])).sum(axis=1) / 2
        return _ratio(wins, positives.sum(axis=1) * weight_below[:, -1])

    def _patients_of_rarest_class(self) -> int:
        return min(len(set(self._patient_of[self._labels == label])) for label in self._present)

    @staticmethod
    def _estimate(values: Floats, patients: int) -> Estimate | None:
        value = float(values[0])
        if np.isnan(value):
            return None
        low, high = np.nanpercentile(values, [2.5, 97.5])
        if low == high:
            # With no mistake to resample, the bootstrap would claim certainty.
            low, high = binomtest(round(value * patients), patients).proportion_ci(method="wilson")
        return Estimate(value=value, low=min(low, value), high=max(high, value))


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)
