"""Does the slide add anything? Scores the covariates alone and with the model, and adjusts it for them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from milscope.cohorts.splits import cross_validation
from milscope.cohorts.variables import MISSING
from milscope.reports import metrics
from milscope.reports.answers import BASELINE, MODEL, Answer, answers_of, outcome_of, positive_class
from milscope.reports.metrics import Floats
from milscope.reports.schema import Clinical, Comparison, Estimate, Term
from milscope.schemas.model_card import ModelCard
from milscope_pipelines.studies.report import regression
from milscope_pipelines.studies.report.regression import Regression

CLINICAL_FOLDS = 5  # for patients who come in no folds
FEWEST_PATIENTS = 10
# For predicting, the ridge is that of a unit normal prior. For the ratios it only keeps the sums finite.
PREDICTING_RIDGE, ESTIMATING_RIDGE = 1.0, 1e-6
WIDEST_ERROR = 10  # in standard deviations of the outcome, or its log: beyond it the patients say nothing


class _Column(NamedTuple):
    name: str
    contrast: str
    values: Floats
    unit: float = 1  # what one step of `values` is, in the table's own unit


class _Question(NamedTuple):
    """One regression. With classes there is one for each, against the rest."""

    of_class: str | None
    fit: Callable[[Floats, Floats, float], Regression]
    outcomes: Floats
    score: Floats  # the model's


def clinical(patients: Sequence[Answer], card: ModelCard) -> Clinical | None:
    """Give one answer for each patient. Each regression that is scored was fitted to other patients."""
    if len(patients) < FEWEST_PATIENTS:
        return None
    rows = [dict(patient.sample.slides[0].covariates) for patient in patients]
    columns = [it for heading in rows[0] for it in _columns(heading, [row[heading] for row in rows])]
    known = np.reshape([column.values for column in columns], (-1, len(patients))).T
    questions, folds = _questions(patients, card), _folds(patients)
    alone = _outputs([_cross_fitted(known, it, folds) for it in questions], card)
    joined = _outputs([_cross_fitted(np.c_[it.score, known], it, folds) for it in questions], card)
    answers = answers_of(
        [
            Answer(it.sample, it.fold, {MODEL: outcome_of(both, card), BASELINE: outcome_of(own, card)})
            for it, both, own in zip(patients, joined.tolist(), alone.tolist(), strict=True)
        ],
        card,
    )
    scores, lead = answers.comparison(), answers.main_scores() - answers.main_scores(BASELINE)
    difference, p = metrics.paired_difference(
        lead, len(patients), scores.folds_averaged, is_cross_validated=True
    )
    is_cross_validated = len({patient.fold for patient in patients}) > 1
    return Clinical(
        missing={heading: sum(row[heading] is None for row in rows) for heading in rows[0]},
        patients=len(patients),
        folds_averaged=scores.folds_averaged,
        alone=scores.baseline,
        with_model=scores.model,
        difference=difference,
        p=p,
        effect="hazard ratio"
        if card.task == "survival"
        else "odds ratio"
        if questions[0].of_class
        else "slope",
        adjusted=[term for it in questions for term in _terms(it, columns, is_cross_validated)],
    )


def subgroups(answers: Sequence[Answer], card: ModelCard) -> dict[str, dict[str, Comparison]]:
    members: dict[str, dict[str, list[Answer]]] = defaultdict(lambda: defaultdict(list))
    for answer in answers:
        for heading, group in answer.sample.slides[0].subgroups:
            members[heading][group].append(replace(answer, outcomes={MODEL: answer.outcomes[MODEL]}))
    return {
        heading: {name: answers_of(groups[name], card).comparison() for name in sorted(groups)}
        for heading, groups in members.items()
    }


def _columns(heading: str, values: Sequence[float | str | None]) -> Iterator[_Column]:
    """A missing number takes the median. Being missing is then a category, as it is among categories."""
    if numbers := [value for value in values if isinstance(value, float)]:
        median = np.median(numbers)
        filled = np.array([median if value is None else value for value in values])
        if np.ptp(filled):
            yield _Column(heading, "per unit", _standardised(filled), filled.std())
        values = [None if value is None else "the median" for value in values]
    names = np.array([MISSING if value is None else value for value in values])
    counts = Counter(sorted(names.tolist()))
    usual, *others = sorted(counts, key=lambda name: (name == MISSING, -counts[name]))
    for name in sorted(others):
        yield _Column(heading, f"{name} against {usual}", (names == name) - counts[name] / len(names))


def _questions(patients: Sequence[Answer], card: ModelCard) -> list[_Question]:
    targets = np.array([patient.sample.target for patient in patients])
    figures = np.array([list(patient.outcomes[MODEL].figures.values()) for patient in patients])
    if card.task == "classes":
        logits = logit(figures.clip(1e-9, 1 - 1e-9))
        return [
            _Question(name, regression.logistic, 1.0 * (targets == name), _standardised(logits[:, at]))
            for at, name in enumerate(card.classes)
            if len(card.classes) > 2 or name == positive_class(card)
        ]
    if card.task == "grade":  # by its position, and by the position that the model expects
        targets = np.array([float(card.classes.index(name)) for name in targets])
        figures = figures @ np.arange(len(card.classes))[:, None]
    fit = regression.cox if card.task == "survival" else regression.least_squares
    return [_Question(None, fit, targets, _standardised(figures[:, 0]))]


def _outputs(predictors: Sequence[Floats], card: ModelCard) -> Floats:
    """Turn the regressions' linear predictors into the figures of an outcome (patients, figures)."""
    sums = np.column_stack(predictors)
    if card.task == "grade":
        return np.asarray(
            sums.round().clip(0, len(card.classes) - 1) == np.arange(len(card.classes)), np.float64
        )
    if len(card.classes) == 2:
        sums = sums * [1 if name == positive_class(card) else -1 for name in card.classes]
    return np.asarray(expit(sums)) if card.classes else sums


def _folds(patients: Sequence[Answer]) -> metrics.Indices:
    names = [patient.fold for patient in patients]
    if len(set(names)) < 2:
        entries = [replace(it.sample.slides[0], chosen_group=None) for it in patients]
        fold_of = {it: fold.name for fold in cross_validation(entries, CLINICAL_FOLDS, 0) for it in fold.test}
        names = [fold_of[entry] for entry in entries]
    return np.unique(names, return_inverse=True)[1]


def _cross_fitted(columns: Floats, question: _Question, folds: metrics.Indices) -> Floats:
    predictors = np.zeros(len(columns))
    for fold in np.unique(folds):
        own = folds == fold
        found = question.fit(columns[~own], question.outcomes[~own], PREDICTING_RIDGE)
        predictors[own] = found.intercept + columns[own] @ found.coefficients
    return predictors


def _terms(question: _Question, columns: Sequence[_Column], is_cross_validated: bool) -> Iterator[Term]:
    """The model's term comes first. Only its score depends on other patients."""
    columns = [_Column("The model", "per standard deviation", question.score), *columns]
    found = question.fit(np.column_stack([it.values for it in columns]), question.outcomes, ESTIMATING_RIDGE)
    is_ratio = question.fit is not regression.least_squares
    widest = WIDEST_ERROR * (1 if is_ratio else question.outcomes.std())
    for column, value, error in zip(columns, found.coefficients, found.standard_errors, strict=True):
        term = Term(name=column.name, contrast=column.contrast, of_class=question.of_class)
        if error < widest:
            is_doubled = is_cross_validated and column is columns[0]
            effect, p = metrics.interval_and_p(value / column.unit, error / column.unit, is_doubled)
            if is_ratio:  # a tiny unit makes a vast ratio
                effect = Estimate(**{name: np.exp(min(log, 700)) for name, log in effect})
            term = term.model_copy(update={"effect": effect, "p": float(p)})
        yield term


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std()) if np.ptp(values) else np.zeros(len(values))
