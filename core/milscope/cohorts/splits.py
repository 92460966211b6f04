"""Divides slides by patient, so that each part has its share of each class."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from milscope.cohorts.labels import Entry

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Division:
    """The slides of one fit. The validation slides choose the epoch, the weighting and the calibration."""

    train: list[Entry]
    validation: list[Entry]
    test: list[Entry]


def set_test_aside(entries: Sequence[Entry], folds: int | None, seed: int) -> tuple[list[Entry], list[Entry]]:
    """The slides to learn from, and the test slides. Only cross-validation does without the latter."""
    test = [entry for entry in entries if entry.split == "test"]
    if not test and not folds:
        test = _held_out([entry for entry in entries if entry.split != "validation"], seed)
    return _without(entries, test), test


def divide(learning: Sequence[Entry], test: Sequence[Entry], seed: int) -> Division:
    validation = [entry for entry in learning if entry.split == "validation"] or _held_out(learning, seed)
    return Division(_without(learning, validation), validation, list(test))


def cross_validation(learning: Sequence[Entry], folds: int, seed: int) -> list[Division]:
    """Each slide is a test slide of one fold. Each fold draws validation slides of its own."""
    groups = [group for stratum in _strata(learning, seed) for group in stratum]
    divisions = []
    for fold in range(folds):
        test = _of_groups(learning, groups[fold::folds])
        rest = _without(learning, test)
        validation = _held_out(rest, seed + fold)
        divisions.append(Division(_without(rest, validation), validation, test))
    return divisions


def shortages(final: Division, folds: Sequence[Division], classes: Sequence[str]) -> Iterator[str]:
    for name in classes:
        lacking = {
            part
            for division in (final, *folds)
            for part, entries in (("training", division.train), ("validation", division.validation))
            if all(entry.label != name for entry in entries)
        }
        if lacking:
            holders = [
                entry for entry in (*final.train, *final.validation, *final.test) if entry.label == name
            ]
            yield (
                f"The class {name!r} has {len({entry.group for entry in holders})} patient(s), which leaves "
                f"none for {' or '.join(sorted(lacking))}. Add some, correct the label, or remove its rows."
            )
    if not all(division.test for division in folds):
        yield f"There are fewer patients than the {len(folds)} folds. Lower `folds`."


def _held_out(entries: Sequence[Entry], seed: int) -> list[Entry]:
    groups = [
        group
        for stratum in _strata(entries, seed)
        for group in stratum[: max(1, round(HELD_OUT_SHARE * len(stratum)))]
    ]
    return _of_groups(entries, groups)


def _strata(entries: Sequence[Entry], seed: int) -> list[list[str]]:
    """Shuffled patients, by their rarest label. The order of the table's rows has no effect."""
    counts = Counter(entry.label for entry in entries)
    commonest_first = sorted(entries, key=lambda entry: (counts[entry.label], entry.label), reverse=True)
    strata = defaultdict(list)
    for group, label in sorted({entry.group: entry.label for entry in commonest_first}.items()):
        strata[label].append(group)
    shuffler = random.Random(seed)
    return [shuffler.sample(stratum, len(stratum)) for _, stratum in sorted(strata.items())]


def _of_groups(entries: Sequence[Entry], groups: Sequence[str]) -> list[Entry]:
    chosen = set(groups)
    return [entry for entry in entries if entry.group in chosen]


def _without(entries: Sequence[Entry], others: Sequence[Entry]) -> list[Entry]:
    excluded = set(others)
    return [entry for entry in entries if entry not in excluded]
