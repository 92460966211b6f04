"""The statistics of a clinical report, against the libraries that statisticians use."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as statsmodels
import torch
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from milscope.cohorts.samples import Entry, Sample
from milscope.cohorts.targets import grades_in_order
from milscope.reports import metrics
from milscope.reports.answers import MODEL, Answer, answers_of, outcome_of
from milscope.reports.schema import Clinical
from milscope.schemas.task import OperatingPoint, Survival, class_called
from milscope_models.tasks import task_of
from milscope_models.training.operating_point import threshold_for
from milscope_pipelines.studies.report.clinical import clinical, subgroups
from milscope_pipelines.studies.report.scrutiny import fall_since
from tests.models.cards import blank_card

pytestmark = pytest.mark.filterwarnings("ignore:Starting with pandas")  # lifelines causes it
CARDS = {"classes": blank_card("ab"), "number": blank_card((), task="number")}
CARDS["survival"] = blank_card((), task="survival")


def cohort(seed=0, size=150, signal=1):
    """Times tie, and some ages and stages are missing."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"score": rng.normal(size=size), "age": rng.normal(60, 10, size)})
    table["stage"] = rng.choice(["I", "I", "II", "III", "missing"], size)
    table["value"] = signal * (table.score + table.age / 10 + (table.stage == "III") - 6) + rng.normal(
        size=size
    )
    table["time"], table["event"] = np.ceil(4 * np.exp(-table.value / 2)), rng.random(size) < 0.7
    table["label"] = 1 * (table.value + rng.logistic(size=size) > 0)
    return table.assign(age=table.age.mask(rng.random(size) < 0.1), fold="test")


def answers(table, task, headings=("age", "stage")):
    found = []
    for row in table.itertuples():
        known = {
            "age": None if np.isnan(row.age) else row.age,
            "stage": row.stage.replace("missing", "") or None,
        }
        value = {"classes": None, "number": row.value, "survival": Survival(row.time, row.event)}[task]
        variables = {
            "covariates": tuple((it, known[it]) for it in headings),
            "subgroups": (("stage", row.stage),),
        }
        entry = Entry(2, f"s{row.Index}", Path(), "ab"[row.label], None, None, None, value, **variables)
        figures = [expit(-row.score), expit(row.score)] if task == "classes" else [row.score]
        found.append(Answer(Sample((entry,)), row.fold, {MODEL: outcome_of(figures, CARDS[task])}))
    return found


@pytest.mark.parametrize("task", CARDS)
def test_adjusted_effects_are_those_of_lifelines_and_statsmodels(task):
    table = cohort()
    terms = clinical(answers(table, task), CARDS[task]).adjusted
    table = table.assign(score=table.score / table.score.std(ddof=0), ageless=1 * table.age.isna())
    table, formula = table.fillna({"age": table.age.median()}), "score + age + ageless + stage"
    if task == "survival":
        fitted = CoxPHFitter().fit(table, "time", "event", formula=formula)
        expected = np.exp(pd.concat([fitted.params_, fitted.confidence_intervals_], axis=1))
    elif task == "classes":
        fitted = statsmodels.logit(f"label ~ {formula}", table).fit(disp=False)
        expected = np.exp(pd.concat([fitted.params, fitted.conf_int()], axis=1))
    else:
        fitted = statsmodels.ols(f"value ~ {formula}", table).fit(use_t=False)
        expected = pd.concat([fitted.params, fitted.conf_int()], axis=1)
    rows = ["score", "age", "ageless", "stage[T.II]", "stage[T.III]", "stage[T.missing]"]
    found = [[it.effect.value, it.effect.low, it.effect.high] for it in terms]
    np.testing.assert_allclose(found, expected.loc[rows], rtol=1e-3)
    assert [it.contrast for it in terms[2:4]] == ["missing against the median", "II against I"]


def test_one_covariate_alone_scores_as_itself_and_the_slide_adds_to_it():
    table = cohort().dropna().assign(fold=lambda it: (it.index % 3).astype(str))
    found = clinical(answers(table, "survival", ["age"]), CARDS["survival"])
    by_fold = [concordance_index(it.time, -it.age, it.event) for _, it in table.groupby("fold")]
    assert found.alone.value == pytest.approx(np.mean(by_fold))
    assert 0 < found.difference.low < found.difference.value
    assert found.difference.value == pytest.approx(found.with_model.value - found.alone.value)


def test_a_category_with_one_outcome_has_no_ratio_and_spoils_no_other():
    table = cohort()
    table.loc[table[table.label == 1].index[:3], "stage"] = "IV"
    effects = {
        it.contrast: it.effect for it in clinical(answers(table, "classes"), CARDS["classes"]).adjusted
    }
    assert effects.pop("IV against I") is None
    assert all(0 < effect.low < effect.high < 100 for effect in effects.values())


@pytest.mark.parametrize("positives", [19, 50, 200])
def test_a_threshold_keeps_its_sensitivity_on_new_patients(positives):
    rng = np.random.default_rng(0)
    thresholds = [threshold_for(0.95, rng.random(positives), rng.random(500)) for _ in range(400)]
    assert 0.945 < 1 - np.mean(thresholds) < 0.97
    assert threshold_for(0.95, [0.9, 0.99], [0.1, 0.2, 0.95]) == pytest.approx(0.55)


def test_the_median_grade_is_called_and_a_far_one_costs_more():
    grades = {"G1": 0.4, "G2": 0.25, "G3": 0.35}
    assert [class_called(grades, task) for task in ("classes", "grade")] == ["G1", "G2"]
    assert (
        class_called(grades, "classes", OperatingPoint(negative="G1", threshold=0.6, sensitivity=0.9)) == "G3"
    )
    task = task_of(blank_card(grades, task="grade"))
    near, far = (task.loss(torch.tensor([it]), torch.tensor([0])) for it in ([0.0, 3, 0], [0.0, 0, 3]))
    assert near < far


@pytest.mark.parametrize(
    ("names", "is_clear"),
    [
        (["-1", "0", "1.5", "10"], True),
        (["benign", "ISUP 2", "ISUP 10"], True),
        (["Grade II", "Grade III", "Grade IV"], True),
        (["0", "1+", "3+"], True),
        (["3+4", "4+3", "3+5"], False),
        (["T1a", "T1b", "T2"], False),
        (["low", "high"], False),
    ],
)
def test_grades_are_ordered_only_by_one_number(names, is_clear):
    assert grades_in_order(names[::-1], "benign") == (names if is_clear else None)


@pytest.mark.parametrize("task", CARDS)
@pytest.mark.parametrize(
    "change",
    [
        {"age": np.nan, "stage": "I"},
        {"event": False, "label": 0, "value": 1.0},
        {"score": 0.0, "time": 1.0},
        {"age": lambda it: it.score * 1e-9},
        {"score": lambda it: it.value * 50, "stage": lambda it: it.index.astype(str)},
        {"fold": lambda it: it.index.astype(str)},
    ],
)
def test_a_degenerate_cohort_still_gives_a_report(task, change):
    given = answers(cohort(size=12).assign(**change), task)
    found = clinical(given, CARDS[task])
    assert Clinical.model_validate_json(found.model_dump_json()) == found
    assert sum(it.samples for it in subgroups(given, CARDS[task])["stage"].values()) == 12


def test_subgroups_are_scored_alone():
    table = cohort()
    found = subgroups(answers(table, "classes"), CARDS["classes"])["stage"]
    expected = {name: roc_auc_score(it.label, it.score) for name, it in table.groupby("stage")}
    assert {name: it.model.value for name, it in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize("task", ["number", "survival"])
def test_no_test_rejects_more_than_8_percent_of_cohorts_of_noise(task, monkeypatch):
    """The scores come from real cross-validated fits, whose dependence the plain formulas miss."""
    monkeypatch.setattr(metrics, "RESAMPLES", 100)
    rejections, card = [], CARDS[task]
    for seed in range(200):
        table, rng = cohort(seed, 80, signal=0), np.random.default_rng([1, seed])
        folds = np.arange(80) % 4
        outcome = table.value if task == "number" else -np.log(table.time)
        runs = []
        for features in rng.normal(size=(2, 80, 20)):
            learned = features @ features.T * (folds[:, None] != folds) @ (outcome - outcome.mean())
            runs.append(answers(table.assign(score=learned / learned.std(), fold=folds.astype(str)), task))
        found, scored = clinical(runs[0], card), [answers_of(run, card) for run in runs]
        _, p = metrics.paired_difference(scored[0].main_scores() - scored[1].main_scores(), 80, 4, True)
        then = scored[1].comparison().model
        falls = fall_since(
            SimpleNamespace(way="cross_validated", score=then.value, low=then.low), scored[0].comparison()
        )
        rejections.append([found.p < 0.05, found.adjusted[0].p < 0.05, p < 0.05, any(falls)])
    assert np.mean(rejections, axis=0).max() <= 0.08
