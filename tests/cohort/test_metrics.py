import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from milscope_pipelines.report.metrics import NO_CALL, Scorer


def answers(classes, slides=60):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=slides)
    weights = rng.integers(1, 5, (slides, classes)) + 1.5 * np.eye(classes)[labels]  # with many ties
    return labels, weights / weights.sum(axis=1, keepdims=True)


def scorer_of(labels):
    return Scorer(labels, [f"p{index}" for index in range(len(labels))])


@pytest.mark.parametrize("classes", [2, 3])
def test_auc_is_scikit_learns(classes):
    labels, probabilities = answers(classes)
    expected = roc_auc_score(np.eye(classes)[labels], probabilities)
    assert scorer_of(labels).auc(probabilities).value == pytest.approx(expected)


def test_macro_f1_counts_a_no_call_as_a_miss():
    labels, probabilities = answers(3)
    calls = probabilities.argmax(axis=1)
    calls[:9] = NO_CALL
    expected = f1_score(labels, calls, labels=[0, 1, 2], average="macro")
    assert scorer_of(labels).macro_f1(calls).value == pytest.approx(expected)


def test_the_interval_is_the_binomial_one_for_independent_slides():
    is_right = np.arange(400) < 300
    share = scorer_of(np.zeros(400, int)).share(is_right, among=np.ones(400, bool))
    margin = 1.96 * (0.75 * 0.25 / 400) ** 0.5
    assert (share.low, share.high) == pytest.approx((0.75 - margin, 0.75 + margin), abs=0.006)


def test_more_slides_of_the_same_patients_do_not_narrow_the_interval():
    labels, probabilities = answers(2)
    patients = [f"p{index}" for index in range(len(labels))]
    repeated = Scorer(np.tile(labels, 5), patients * 5).auc(np.tile(probabilities, (5, 1)))
    assert repeated.low == pytest.approx(Scorer(labels, patients).auc(probabilities).low)


def test_a_perfect_score_on_few_slides_is_not_certain():
    labels = np.array([0, 0, 0, 1, 1, 1])
    auc = scorer_of(labels).auc(np.eye(2)[labels])
    assert (auc.value, auc.low) == pytest.approx((1, 3 / (3 + 1.96**2)), abs=1e-3)


def test_one_class_has_no_auc():
    assert scorer_of(np.zeros(5, int)).auc(np.full((5, 2), 0.5)) is None
