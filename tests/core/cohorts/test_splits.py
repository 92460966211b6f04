from collections import Counter
from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from milscope.cohorts.samples import Entry
from milscope.cohorts.splits import cross_validation, set_test_aside, shortages, site_folds
from milscope.schemas.task import Survival


def entries_of(rows):
    return [
        Entry(row, f"s{row}", Path(f"s{row}"), label, f"p{patient}", None, None, site=f"{row % 7}")
        for row, (patient, label) in enumerate(rows)
    ]


COHORTS = st.lists(st.tuples(st.integers(0, 25), st.sampled_from("abc")), min_size=1).map(entries_of)
BALANCED = entries_of((patient, "ab"[patient < 25]) for patient in range(100))


def planned(entries, seed=0):
    return set_test_aside(entries, False, seed)


@given(COHORTS, st.integers(0, 99))
def test_each_slide_is_in_one_part_and_no_patient_in_two(entries, seed):
    for fold in (planned(entries, seed), *cross_validation(entries, 3, seed), *site_folds(entries, seed)):
        assert Counter(fold.learning + fold.test) == Counter(entries)
        assert not {entry.patient for entry in fold.learning} & {entry.patient for entry in fold.test}


@given(COHORTS)
def test_cross_validation_tests_each_slide_once(entries):
    tested = [entry for fold in cross_validation(entries, 4, 0) for entry in fold.test]
    assert Counter(tested) == Counter(entries)


@given(COHORTS)
def test_the_order_of_rows_does_not_change_the_split(entries):
    assert set(planned(entries).test) == set(planned(entries[::-1]).test)


def test_each_part_has_its_share_of_each_class():
    for fold in (planned(BALANCED), *cross_validation(BALANCED, 5, 0)):
        assert Counter(entry.label for entry in fold.test) == {"a": 15, "b": 5}


def test_each_fold_has_its_share_of_events_and_of_high_numbers():
    survival = [replace(entry, value=Survival(entry.row, entry.row < 10)) for entry in BALANCED]
    assert {sum(it.value.event for it in fold.test) for fold in cross_validation(survival, 5, 0)} == {2}
    numbers = [replace(entry, value=float(entry.row)) for entry in BALANCED]
    assert {sum(it.value >= 75 for it in fold.test) for fold in cross_validation(numbers, 5, 0)} == {5}


def test_a_site_or_a_chosen_group_is_held_out_whole():
    grouped = [replace(entry, chosen_group=entry.site) for entry in BALANCED]
    for fold in (*site_folds(BALANCED, 0), *cross_validation(grouped, 3, 0), planned(grouped)):
        assert fold.test
        assert not {entry.site for entry in fold.learning} & {entry.site for entry in fold.test}


def test_the_tables_own_split_and_folds_are_kept():
    entries = [replace(entry, split=("train", "validation", "test")[entry.row % 3]) for entry in BALANCED]
    assert planned(entries).test == entries[2::3]
    entries = [replace(entry, fold=("10", "9")[entry.row % 2]) for entry in BALANCED]
    folds = cross_validation(entries, "fold", 0)
    assert [(fold.name, fold.test) for fold in folds] == [("9", entries[1::2]), ("10", entries[::2])]


def test_the_tables_validation_slides_are_never_the_test():
    entries = [replace(entry, split=("train", "validation")[entry.row % 2]) for entry in BALANCED]
    assert {entry.split for entry in planned(entries).test} == {"train"}


def test_a_class_too_small_to_split_is_named():
    entries = entries_of([*((patient, "normal") for patient in range(9)), (10, "tumor")])
    (problem,) = shortages([planned(entries)], "classes", ["normal", "tumor"])
    assert "'tumor' has 1 patient" in problem
