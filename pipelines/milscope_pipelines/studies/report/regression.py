"""The regressions of a clinical report: Cox's with Efron's ties, logistic, and least squares.

A small ridge keeps them finite where a rare category has just one outcome. Tests hold each against
lifelines or statsmodels.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from milscope.reports.metrics import Floats

MOST_STEPS = 100
# Given the columns (patients, terms) and their sum: the log likelihood, its gradient, and the information.
Likelihood = Callable[[Floats, Floats], tuple[float, Floats, Floats]]


class Regression(NamedTuple):
    coefficients: Floats
    standard_errors: Floats
    intercept: float = 0


def cox(columns: Floats, follow_ups: Floats, ridge: float) -> Regression:
    """`follow_ups` has a time and an event in each row."""
    order = np.argsort(-follow_ups[:, 0], kind="stable")
    return _maximised(partial(_efron, *follow_ups[order].T), columns[order], np.full(columns.shape[1], ridge))


def logistic(columns: Floats, is_positive: Floats, ridge: float) -> Regression:
    def likelihood(x: Floats, logits: Floats) -> tuple[float, Floats, Floats]:
        chances = expit(logits)
        value = is_positive @ logits - np.logaddexp(0, logits).sum()
        return value, x.T @ (is_positive - chances), (x.T * chances * (1 - chances)) @ x

    return _with_intercept(likelihood, columns, ridge)


def least_squares(columns: Floats, values: Floats, ridge: float) -> Regression:
    def likelihood(x: Floats, fitted: Floats) -> tuple[float, Floats, Floats]:
        return -np.square(values - fitted).sum() / 2, x.T @ (values - fitted), x.T @ x

    found = _with_intercept(likelihood, columns, ridge)
    residuals = values - found.intercept - columns @ found.coefficients
    deviation = np.sqrt(np.square(residuals).sum() / max(1, len(values) - columns.shape[1] - 1))
    return found._replace(standard_errors=deviation * found.standard_errors)


def _with_intercept(likelihood: Likelihood, columns: Floats, ridge: float) -> Regression:
    ridges = np.r_[1e-9, np.full(columns.shape[1], ridge)]
    coefficients, errors, _ = _maximised(likelihood, np.c_[np.ones(len(columns)), columns], ridges)
    return Regression(coefficients[1:], errors[1:], coefficients[0])


def _maximised(likelihood: Likelihood, x: Floats, ridges: Floats) -> Regression:
    """Newton's method. A step that would lower the likelihood is halved."""

    def penalised(weights: Floats) -> tuple[float, Floats, Floats]:
        value, gradient, information = likelihood(x, x @ weights)
        penalty = float(ridges @ weights**2 / 2)
        return value - penalty, gradient - ridges * weights, information + np.diag(ridges)

    weights = np.zeros(x.shape[1])
    value, gradient, information = penalised(weights)
    step = np.linalg.solve(information, gradient)
    for _ in range(MOST_STEPS):
        if np.abs(step).max(initial=0) < 1e-7:
            break
        with np.errstate(all="ignore"):  # too long a step can overflow
            tried = penalised(weights + step)
        if value <= tried[0] < np.inf:
            weights, (value, gradient, information) = weights + step, tried
            step = np.linalg.solve(information, gradient)
        else:
            step = step / 2
    return Regression(weights, np.sqrt(np.abs(np.linalg.inv(information).diagonal())))


def _efron(times: Floats, events: Floats, x: Floats, risks: Floats) -> tuple[float, Floats, Floats]:
    """The rows run from the longest time to the shortest, so those at risk of an event come before it."""
    hazards = np.exp(risks - risks.max())
    _, moment, sizes = np.unique(-times, return_inverse=True, return_counts=True)
    of_event, firsts = moment[events > 0], sizes.cumsum() - sizes
    # Of d events at one time, the k-th is taken to come after a share k / d of each of them.
    gone = (np.arange(len(of_event)) - np.searchsorted(of_event, of_event)) / np.bincount(of_event)[of_event]

    def among_those_at_risk(rows: Floats) -> Floats:
        tied = np.add.reduceat(rows * events[:, None], firsts)
        return np.asarray(
            np.add.reduceat(rows, firsts).cumsum(axis=0)[of_event] - gone[:, None] * tied[of_event]
        )

    totals = among_those_at_risk(hazards[:, None])[:, 0]
    means = among_those_at_risk(hazards[:, None] * x) / totals[:, None]
    inverse, gone_inverse = (np.bincount(of_event, it / totals, len(sizes)) for it in (1, gone))
    expected = hazards * (inverse[::-1].cumsum()[::-1][moment] - events * gone_inverse[moment])
    value = events @ (risks - risks.max()) - np.log(totals).sum()
    return value, x.T @ (events - expected), (x.T * expected) @ x - means.T @ means
