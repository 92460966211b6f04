from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr
from sklearn.metrics import f1_score, roc_auc_score
from torchsurv.metrics.cindex import ConcordanceIndex

from milscope.cohorts.samples import Entry, Sample
from milscope.reports import metrics
from milscope.reports.answers import BASELINE, MODEL, Answer, answers_of
from milscope.schemas.task import Outcome, Survival
from milscope_pipelines.studies.report.scrutiny import by_patient, findings

CLASSES = SimpleNamespace(task="classes", classes=["a", "b"], negative_class=None)
SURVIVAL = SimpleNamespace(task="survival", classes=[], negative_class=None)
WEIGHTS = metrics.resample([f"p{index}" for index in range(60)])[:3]


def tied_answers(classes):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=60)
    weights = rng.integers(1, 5, (60, classes)) + 1.5 * np.eye(classes)[labels]
    return labels, weights / weights.sum(axis=1, keepdims=True)


def resamples():
    return [np.repeat(np.arange(60), row.astype(int)) for row in WEIGHTS]


def answer(patient, target, figure, baseline=None, fold="1"):
    """`figure` is the probability of b, or a risk."""
    is_class = isinstance(target, str)
    label, value = (target, None) if is_class else ("", target)
    outcomes = {
        who: Outcome(probabilities={"a": 1 - it, "b": it}) if is_class else Outcome(risk=it)
        for who, it in ((MODEL, figure), (BASELINE, baseline))
        if it is not None
    }
    return Answer(
        Sample((Entry(0, "s", Path("s"), label, f"p{patient}", None, None, value),)), fold, outcomes
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_auc_is_scikit_learns(classes):
    labels, probabilities = tied_answers(classes)
    expected = [roc_auc_score(np.eye(classes)[labels[drawn]], probabilities[drawn]) for drawn in resamples()]
    assert metrics.auc(WEIGHTS, labels, probabilities) == pytest.approx(expected)


def test_macro_f1_counts_a_no_call_as_a_miss():
    labels, probabilities = tied_answers(3)
    calls = probabilities.argmax(axis=1)
    calls[:9] = metrics.NO_CALL
    expected = f1_score(labels, calls, labels=[0, 1, 2], average="macro")
    assert metrics.macro_f1(WEIGHTS, labels, calls)[0] == pytest.approx(expected)


def test_the_c_index_is_torchsurvs(monkeypatch):
    monkeypatch.setattr(metrics, "EVENTS_AT_ONCE", 7)
    times, risks, events = np.random.default_rng(0).integers([[20], [8], [2]], size=(3, 60)).astype(float)
    columns = (risks, events.astype(bool), times + 1)
    expected = [
        ConcordanceIndex()(*(torch.tensor(it[drawn]) for it in columns)).item() for drawn in resamples()
    ]
    found = metrics.concordance(WEIGHTS, times, events.astype(bool), risks, np.zeros(60, int))
    assert found == pytest.approx(expected)


def test_pearsons_r_is_scipys():
    truths, noise = np.random.default_rng(0).normal(size=(2, 60))
    expected = [pearsonr(truths[drawn], (truths + noise)[drawn]).statistic for drawn in resamples()]
    assert metrics.correlation(WEIGHTS, truths, truths + noise) == pytest.approx(expected)


def test_the_interval_is_the_binomial_one_for_independent_slides():
    weights = metrics.resample([f"p{index}" for index in range(400)])
    share = metrics.estimate(metrics.share(weights, np.arange(400) < 300, among=np.ones(400, bool)))
    margin = 1.96 * (0.75 * 0.25 / 400) ** 0.5
    assert (share.low, share.high) == pytest.approx((0.75 - margin, 0.75 + margin), abs=0.006)


def test_more_slides_of_the_same_patients_do_not_narrow_the_interval():
    labels, probabilities = tied_answers(2)
    answers = [answer(at, "ab"[label], probabilities[at, 1]) for at, label in enumerate(labels)]
    once, repeated = (answers_of(answers * times, CLASSES).scores().auc for times in (1, 5))
    assert repeated.low == pytest.approx(once.low)


def test_a_perfect_score_on_few_slides_is_not_certain():
    auc = answers_of([answer(at, "ab"[at % 2], at % 2) for at in range(6)], CLASSES).scores().auc
    assert (auc.value, auc.low) == pytest.approx((1, 3 / (3 + 1.96**2)), abs=1e-3)


def test_one_class_has_no_auc():
    assert answers_of([answer(at, "a", 0.5) for at in range(5)], CLASSES).comparison().model is None


@pytest.mark.parametrize(
    ("size", "positives", "folds_averaged"), [(20, 3, 2), (19, 9, 1), (40, 2, 1), (40, 0, 1)]
)
def test_folds_are_averaged_only_if_each_is_large(size, positives, folds_averaged):
    """Each fold is in the right order, but the second's probabilities are all higher."""
    rows = [(at, at % size < (positives if at < size else 9), at // size) for at in range(2 * size)]
    answers = [answer(at, "ab"[it], 0.1 * it + 0.5 * fold, fold=f"{fold}") for at, it, fold in rows]
    found, pooled = answers_of(answers, CLASSES).comparison(), answers_of(answers, CLASSES).scores().auc.value
    assert (found.folds_averaged, found.model.value) == (folds_averaged, 1 if folds_averaged > 1 else pooled)


def test_risks_of_different_folds_are_never_compared():
    # Each fold is in the right order, but the later fold's risks are all higher.
    answers = [answer(at, Survival(at, True), 100 * (at // 5) - at, fold=f"{at // 5}") for at in range(10)]
    assert answers_of(answers, SURVIVAL).scores().c_index.value == 1


def test_a_kaplan_meier_curve_worked_out_by_hand():
    follow_ups = [(1, True), (2, False), (3, True), (3, True), (5, False)]
    answers = [answer(at, Survival(*it), 1) for at, it in enumerate(follow_ups)]
    curve = answers_of(answers, SURVIVAL).risk_groups().curves["high risk"]
    assert (curve.times, curve.at_risk) == ([1, 2, 3, 5], [5, 4, 3, 1])
    assert curve.surviving == pytest.approx([0.8, 0.8, 0.8 / 3, 0.8 / 3])


@pytest.mark.parametrize(
    ("signal", "baseline_signal", "expected"),
    [
        (0, 0, ["no_better_than_chance", "no_better_than_baseline"]),
        (0.2, 0.3, ["no_better_than_baseline"]),
        (0.2, 0.15, []),  # their own intervals overlap: only the pairing shows the gain
    ],
)
def test_a_weak_model_is_called_weak(signal, baseline_signal, expected):
    noise = np.random.default_rng(0).uniform(0, 0.7, 100)
    answers = [
        answer(at, "ab"[at % 2], noise[at] + signal * (at % 2), noise[at] + baseline_signal * (at % 2))
        for at in range(100)
    ]
    comparison = answers_of(answers, CLASSES).comparison()
    assert comparison.model.low < comparison.baseline.high
    assert [finding.code for finding in findings(comparison, None, CLASSES)] == expected


def test_a_perfect_score_on_few_patients_is_a_doubt_but_is_not_called_chance():
    answers = [answer(at, "ab"[at % 2], at % 2, 0.5) for at in range(4)]
    assert next(findings(answers_of(answers, CLASSES).comparison(), None, CLASSES)).code == "too_few_samples"


def test_a_patient_is_the_mean_of_the_slides_or_the_most_suspicious_one():
    answers = [answer(1, "b", 0.2), answer(1, "b", 0.6), answer(2, "a", 0.1), answer(2, "b", 0.9)]

    def patients(card):
        return [(it.sample.target, it.outcomes[MODEL].probabilities["b"]) for it in by_patient(answers, card)]

    assert patients(CLASSES) == [("b", pytest.approx(0.4))]
    assert patients(SimpleNamespace(negative_class="a")) == [("b", 0.6), ("b", 0.9)]
