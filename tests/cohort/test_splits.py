from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from milscope.cohorts.labels import Entry
from milscope.cohorts.splits import cross_validation, divide, set_test_aside, shortages


def entries_of(rows):
    return [
        Entry(row, f"s{row}", Path(f"s{row}"), label, f"p{patient}", None, None)
        for row, (patient, label) in enumerate(rows)
    ]


COHORTS = st.lists(st.tuples(st.integers(0, 25), st.sampled_from("abc")), min_size=1).map(entries_of)
BALANCED = entries_of((patient, "ab"[patient < 25]) for patient in range(100))


def planned(entries, seed=0):
    return divide(*set_test_aside(entries, None, seed), seed)


@given(COHORTS, st.integers(0, 99))
def test_each_slide_is_in_one_part_and_no_patient_in_two(entries, seed):
    for division in (planned(entries, seed), *cross_validation(entries, 3, seed)):
        parts = (division.train, division.validation, division.test)
        assert Counter(entry for part in parts for entry in part) == Counter(entries)
        for one, other in combinations(parts, 2):
            assert not {entry.patient for entry in one} & {entry.patient for entry in other}


@given(COHORTS)
def test_cross_validation_tests_each_slide_once(entries):
    assert Counter(entry for fold in cross_validation(entries, 4, 0) for entry in fold.test) == Counter(
        entries
    )


@given(COHORTS)
def test_the_order_of_rows_does_not_change_the_split(entries):
    assert set(planned(entries).test) == set(planned(entries[::-1]).test)


def test_each_part_has_its_share_of_each_class():
    division = planned(BALANCED)
    assert Counter(entry.label for entry in division.test) == {"a": 15, "b": 5}
    assert Counter(entry.label for entry in division.validation) == {"a": 12, "b": 4}


def test_the_tables_own_split_is_kept():
    entries = [replace(entry, split=("train", "validation", "test")[entry.row % 3]) for entry in BALANCED]
    division = planned(entries)
    assert (division.train, division.validation, division.test) == (
        entries[::3],
        entries[1::3],
        entries[2::3],
    )


def test_the_tables_validation_slides_are_never_the_test():
    entries = [replace(entry, split=("train", "validation")[entry.row % 2]) for entry in BALANCED]
    assert {entry.split for entry in planned(entries).test} == {"train"}


def test_a_class_too_small_to_split_is_named():
    entries = entries_of([*((patient, "normal") for patient in range(9)), (10, "tumor")])
    (problem,) = shortages(planned(entries), [], ["normal", "tumor"])
    assert "'tumor' has 1 patient" in problem
