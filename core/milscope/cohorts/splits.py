"""Makes stratified splits and folds that keep each patient or group together."""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from milscope.cohorts.cells import number
from milscope.cohorts.samples import Entry
from milscope.schemas.table_options import MOST_FOLDS
from milscope.schemas.task import FEWEST_EVENTS, Survival, TaskName

HELD_OUT_SHARE = 0.2
SITE_FOLDS = 5
NUMBER_STRATA = 4
# A model is calibrated on patients that one of its networks did not see, which takes at least this many
# patients of each class.
FEWEST_PATIENTS = 2
TEST = "test"  # the fold of the slides that the saved model itself scores

GroupOf = Callable[[Entry], str]


@dataclass(frozen=True)
class Fold:
    """The slides that one model learns from, and those that it scores."""

    name: str
    learning: list[Entry]
    test: list[Entry]

    def among(self, present: Container[Entry]) -> "Fold":
        learning, test = (
            [entry for entry in part if entry in present] for part in (self.learning, self.test)
        )
        return Fold(self.name, learning, test)

    @property
    def keeps_sites_apart(self) -> bool:
        return not {entry.site for entry in self.learning} & {entry.site for entry in self.test}


def set_test_aside(entries: Sequence[Entry], is_cross_validated: bool, seed: int) -> Fold:
    """Return the saved model's training and test slides.

    With no test rows and no cross-validation, a share of the patients is held out as the test.
    """
    test = [entry for entry in entries if entry.split == "test"]
    if not test and not is_cross_validated:
        strata = _strata(
            [entry for entry in entries if entry.split != "validation"], attrgetter("group"), seed
        )
        held_out = {it for groups in strata for it in groups[: max(1, round(HELD_OUT_SHARE * len(groups)))]}
        test = [entry for entry in entries if entry.group in held_out]
    return _fold(TEST, entries, test)


def cross_validation(entries: Sequence[Entry], folds: int | str | None, seed: int) -> list[Fold]:
    """Return `folds` folds, or those of the column with that name. Each slide is tested in one."""
    if isinstance(folds, int):
        return _dealt(entries, attrgetter("group"), folds, seed)
    names = sorted(
        {entry.fold for entry in entries if entry.fold}, key=lambda name: (number(name) or 0, name)
    )
    return [_fold(name, entries, [entry for entry in entries if entry.fold == name]) for name in names]


def site_folds(entries: Sequence[Entry], seed: int) -> list[Fold]:
    """Return folds that each hold out whole sites, or no folds if there are fewer than two sites.

    A patient with slides from two sites counts under the first, and slides with no site count as one site.
    """
    site_of: dict[str, str] = {}
    for entry in sorted(entries, key=lambda entry: (entry.site is None, entry.site)):
        site_of.setdefault(entry.case, entry.site or "")
    sites = set(site_of.values())
    if len(sites - {""}) < 2:
        return []
    return _dealt(entries, lambda entry: site_of[entry.case], min(SITE_FOLDS, len(sites)), seed)


def shortages(folds: Sequence[Fold], task: TaskName, classes: Sequence[str]) -> Iterator[str]:
    """Yield a message for each way in which a fold has too little to learn from."""
    everyone = {entry for fold in folds for entry in (*fold.learning, *fold.test)}
    needs: dict[str, Callable[[Entry], bool]] = {
        **{it: {f"The class {name!r}": _has_label(name) for name in classes} for it in ("classes", "grade")},
        "survival": {"The event": lambda entry: isinstance(entry.value, Survival) and entry.value.event},
        "number": {"The table": lambda entry: True},
    }[task]
    needed = FEWEST_EVENTS if task == "survival" else FEWEST_PATIENTS
    for title, counts in needs.items():
        fewest = min(len({entry.case for entry in fold.learning if counts(entry)}) for fold in folds)
        if fewest < needed:
            yield (
                f"{title} has {len({entry.case for entry in everyone if counts(entry)})} patient(s), which "
                f"leaves {fewest} to learn from, and {needed} are needed. Add some, correct the "
                "target, or divide the patients in another way."
            )
    if task == "number" and any(len({entry.value for entry in fold.learning}) == 1 for fold in folds):
        yield "All the slides to learn from have the same number. Check `target`."


def fold_faults(folds: Sequence[Fold]) -> Iterator[str]:
    if not all(fold.test for fold in folds):
        yield f"There are fewer patients or groups than the {len(folds)} folds. Lower `folds`."
    if len(folds) > MOST_FOLDS:
        yield f"The column of `folds` has {len(folds)} values, and at most {MOST_FOLDS} folds are fitted."


def _has_label(name: str) -> Callable[[Entry], bool]:
    return lambda entry: entry.label == name


def _dealt(entries: Sequence[Entry], group_of: GroupOf, count: int, seed: int) -> list[Fold]:
    """Make `count` folds. Each group, largest first, joins the fold with the fewest slides of its stratum."""
    sizes = Counter(map(group_of, entries))
    fold_of, totals = {}, [0] * count
    for groups in _strata(entries, group_of, seed):
        own = [0] * count
        for group in sorted(groups, key=sizes.__getitem__, reverse=True):
            fold_of[group] = fold = min(range(count), key=list(zip(own, totals, strict=True)).__getitem__)
            own[fold] += sizes[group]
            totals[fold] += sizes[group]
    return [
        _fold(f"{fold + 1}", entries, [entry for entry in entries if fold_of[group_of(entry)] == fold])
        for fold in range(count)
    ]


def _strata(entries: Sequence[Entry], group_of: GroupOf, seed: int) -> list[list[str]]:
    """Sort the groups into strata, and shuffle each. The order of the table's rows has no effect.

    A group with several kinds of target goes into the stratum of its rarest kind.
    """
    numbers = sorted(entry.value for entry in entries if isinstance(entry.value, float))
    # Use fewer strata for a small cohort: each gives at least one patient to the test.
    bins = min(NUMBER_STRATA, len(set(map(group_of, entries))) // 10)
    edges = [numbers[len(numbers) * part // bins] for part in range(1, bins)] if numbers else []

    def kind(entry: Entry) -> str:
        if entry.value is None:
            return entry.label
        return str(
            entry.value.event if isinstance(entry.value, Survival) else bisect_right(edges, entry.value)
        )

    counts = Counter(map(kind, entries))
    commonest_first = sorted(entries, key=lambda entry: (counts[kind(entry)], kind(entry)), reverse=True)
    strata = defaultdict(list)
    for group, stratum in sorted({group_of(entry): kind(entry) for entry in commonest_first}.items()):
        strata[stratum].append(group)
    shuffler = random.Random(seed)
    return [shuffler.sample(groups, len(groups)) for _, groups in sorted(strata.items())]


def _fold(name: str, entries: Sequence[Entry], test: list[Entry]) -> Fold:
    held_out = set(test)
    return Fold(name, [entry for entry in entries if entry not in held_out], test)
