"""Reads the target column as classes, as a number, or with an event column as survival."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from milscope.cohorts.cells import ANSWERS, is_blank, number, thousands_mark, word
from milscope.cohorts.columns import Columns, event_parts
from milscope.cohorts.joining import patient_name
from milscope.cohorts.problems import MOST_NAMED, some_of
from milscope.cohorts.selection import outcome_difference, selection_note
from milscope.cohorts.tables import Row
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.table_options import TableOptions
from milscope.schemas.task import Survival, TaskName

MOST_NUMERIC_CLASSES = 10
TIME_WORDS = {"time", "days", "months", "years", "survival", "followup", "os", "pfs", "dfs", "dss", "rfs"}
EVENT_WORDS = {
    **dict.fromkeys(("dead", "deceased", "died", "death", "event", "uncensored"), True),
    **dict.fromkeys(("recurred", "recurrence", "relapse", "relapsed", "progressed", "progression"), True),
    **dict.fromkeys(("alive", "living", "censored", "no event", "diseasefree", "disease free"), False),
}
# Under such a heading, 1 usually means that there was no event, though not in every table.
OPPOSITE_HEADING = re.compile(r"cens|alive|living|survived|survivor|free$", re.IGNORECASE)
UNIT = re.compile(r"(?<=\d) ?(%|(?!e[-+]?\d)[^\W\d].*)$", re.IGNORECASE)
MISSING_CODE = re.compile(r"-?(9{2,}(\.9+)?|8{3,}|7{3,})")  # as statistics programs write a missing number
ROMANS = ["I", "II", "III", "IV", "V"]
ROMAN = re.compile(rf"\b({'|'.join(ROMANS)})\b")
FAR_SPREADS = 5  # an outlier's distance from the median, in spans of the middle 80% of the values


class UnreadableTargetError(Exception):
    """One row's target cannot be read. The text says why."""


@dataclass(frozen=True)
class Targets:
    task: TaskName
    has_value: Callable[[Row], bool]
    read: Callable[[Row], tuple[str, float | Survival | None]]  # an entry's label and value


def read_targets(columns: Columns, options: TableOptions, classes: Sequence[str]) -> Targets:
    """Choose the task, and how to read each row's target. The names in `classes` never count as blanks."""
    cells = [word(row.cells["label"]) for row in columns.rows]
    # In a column that has "+", "-" is a negative result and not a blank.
    kept = {name.casefold() for name in classes} | ({"-", "–"} if "+" in cells else set())
    filled = [cell for cell in cells if cell.casefold() in kept or not is_blank(cell)]
    task = options.task or ("survival" if options.event else None)
    task = task or ("classes" if classes else _likely_task(filled, columns))
    if options.event and task != "survival":
        raise _invalid(f"`event` belongs to survival, but the task is {task}. Leave it out.")
    if task in ("classes", "grade"):
        if not classes:
            check_no_missing_codes(columns, "label", lambda row: number(row.cells["label"]))
        spellings = commonest_spellings(filled)
        return Targets(
            task,
            has_value=lambda row: word(row.cells["label"]).casefold() in spellings,
            read=lambda row: (spellings[word(row.cells["label"]).casefold()], None),
        )
    read_number = number_reader(filled, "label", columns.headings["label"])

    def number_if_any(row: Row) -> float | None:
        with suppress(UnreadableTargetError):  # it is reported with the row's other faults
            return read_number(row)
        return None

    check_no_missing_codes(columns, "label", number_if_any)
    if task == "number":
        columns.notes.extend(_dominant_values(columns, number_if_any))
        return Targets(
            task,
            has_value=lambda row: not is_blank(row.cells["label"]),
            read=lambda row: (f"{read_number(row):.15g}", read_number(row)),
        )
    if columns.headings["label"] == columns.headings.get("event") or set(map(number, filled)) == {0, 1}:
        raise _invalid(
            f"{columns.headings['label']} says who had the event, not when. Give the column of times as "
            f"`target`. {columns.tables[0]}"
        )
    read_event = _event_reader(columns, event_parts(options)[1])

    def has_survival(row: Row) -> bool:
        if any(is_blank(row.cells[column]) for column in ("label", "event")):
            return False
        # The last visit is not the time of an event.
        return not (row.cells["label"] == row.cells.get("last_seen") and read_event(row))

    def read_survival(row: Row) -> tuple[str, Survival]:
        if (time := read_number(row)) < 0:
            raise UnreadableTargetError(
                f"The time under {columns.headings['label']} is negative. Correct it."
            )
        return f"{time:.15g}", Survival(time, read_event(row))

    _check_follow_up_is_whole(columns, has_survival, read_event)
    return Targets(task, has_survival, read_survival)


def grades_in_order(names: Collection[str], negative: str) -> list[str] | None:
    """Sort names that differ only in one number, such as G1 and G2, or I and IV. Any negative is first."""
    texts = {name: ROMAN.sub(lambda it: str(ROMANS.index(it[0]) + 1), name.upper()) for name in names}
    first = [name for name in names if name.casefold() == negative]
    parts = {
        name: re.split(r"(-?\d+(?:\.\d+)?)" if number(it) else r"(\d+)", it) for name, it in texts.items()
    }
    parts = {name: it for name, it in parts.items() if name not in first}
    if {len(it) for it in parts.values()} != {3}:
        return None
    ranks = {name: float(it[1]) for name, it in parts.items()}
    is_clear = len({it[0] for it in parts.values()}) == 1 and len(set(ranks.values())) == len(ranks)
    return [*first, *sorted(ranks, key=ranks.__getitem__)] if is_clear else None


def commonest_spellings(cells: Sequence[str]) -> dict[str, str]:
    return {cell.casefold(): cell for cell, _ in reversed(Counter(cells).most_common())}


def _likely_task(cells: Sequence[str], columns: Columns) -> TaskName:
    heading = columns.headings["label"]
    numbers = {number(UNIT.sub("", cell)) for cell in cells}
    are_percentages = len(numbers) > 2 and None not in numbers and all(it.endswith("%") for it in cells)
    numbers.discard(None)
    if len(numbers) <= MOST_NUMERIC_CLASSES and not are_percentages:
        return "classes"
    words = set(re.split(r"[\W_]+", heading.casefold()))
    if "event" in columns.headings or (words & TIME_WORDS and "age" not in words):
        raise _invalid(
            f"{heading} looks like a time of follow-up. For survival, name the column that says whether the "
            f"event happened with `event`. Otherwise give `task` number. {columns.tables[0]}"
        )
    columns.notes.append(f"{heading} has {len(numbers)} different numbers, so it is learned as a number.")
    return "number"


def number_reader(cells: Sequence[str], column: str, heading: str) -> Callable[[Row], float]:
    unit = statistics.mode(map(_unit, cells or [""]))
    mark = thousands_mark([UNIT.sub("", cell) for cell in cells])
    if mark is None:
        example = next(cell for cell in cells if re.search(r"[.,]", cell))
        raise _invalid(
            f"Under {heading}, {example} could be thousands or a fraction. Save the column with a decimal "
            "point and no mark between thousands."
        )

    def read(row: Row) -> float:
        cell = word(row.cells[column])
        value = number(UNIT.sub("", cell), mark)
        if value is None or (_unit(cell) != unit and value != 0):
            kind = f"a number in {unit}, as the others are" if unit else "a number"
            raise UnreadableTargetError(
                f"{row.cells[column]!r} under {heading} is not {kind}. Correct it, or empty the cell."
            )
        return value

    return read


def _unit(cell: str) -> str:
    found = UNIT.search(cell)
    return re.sub(r"(?<=\w\w)s$", "", found[1].casefold()) if found else ""  # 1 month, 2 months


def check_no_missing_codes(columns: Columns, column: str, read: Callable[[Row], float | None]) -> None:
    """Refuse a value such as -999 that lies far from all the others, or is the only one below zero."""
    values = {value for row in columns.rows if (value := read(row)) is not None}
    # Among a few values, -1 is a class like any other.
    short_codes = {-1, -9} if len(values) > MOST_NUMERIC_CLASSES else set()
    codes = {value for value in values if value in short_codes or MISSING_CODE.fullmatch(f"{value:.15g}")}
    if len(others := values - codes) < 2:
        return
    low, high = min(others), max(others)
    for code in sorted(codes):
        if code < 0 <= low or max(low - code, code - high) > 2 * (high - low):
            coded = (row for row in columns.rows if read(row) == code)
            rows = list(dict.fromkeys(f"{row.cells['slide']} (row {row.number})" for row in coded))
            raise _invalid(
                f"Under {columns.headings[column]}, {code:.15g} looks like a code for a missing value: "
                f"the others run from {low:g} to {high:g}. Empty its cells: {some_of(rows, MOST_NAMED)}."
            )


def _dominant_values(columns: Columns, read: Callable[[Row], float | None]) -> Iterator[str]:
    """Name the few far values, if any, that outweigh all the rest in a squared error and in Pearson's r."""
    values = {row.cells["slide"]: value for row in columns.rows if (value := read(row)) is not None}
    if len(values) <= MOST_NUMERIC_CLASSES:
        return
    low, *_, high = deciles = statistics.quantiles(values.values(), n=10, method="inclusive")
    distances = {slide: abs(value - deciles[4]) for slide, value in values.items()}
    far = [slide for slide, distance in distances.items() if distance > FAR_SPREADS * (high - low) > 0]
    share = (math.hypot(*(distances[it] for it in far)) / math.hypot(*distances.values())) ** 2 if far else 0
    if share > 0.5:
        named = some_of([f"{slide} ({values[slide]:g})" for slide in far], MOST_NAMED)
        yield (
            f"Under {columns.headings['label']}, most values lie from {low:.3g} to {high:.3g}, and "
            f"{len(far)} hold {share:.0%} of the variation: {named}. They will decide the model and its "
            "scores. Check them, or use the column's logarithm."
        )


def _check_follow_up_is_whole(
    columns: Columns, has_value: Callable[[Row], bool], read_event: Callable[[Row], bool]
) -> None:
    """Refuse a table that loses most patients of one outcome. Note any lesser dependence on the outcome."""
    time, event = columns.headings["label"], columns.headings["event"]

    def outcome(row: Row) -> str:
        return "" if is_blank(row.cells["event"]) else "events" if read_event(row) else "censored"

    by_patient = {patient_name(row) or row.cells["slide"]: row for row in sorted(columns.rows, key=has_value)}
    kept = [outcome(row) for row in by_patient.values() if has_value(row)]
    lost_rows = [row for row in by_patient.values() if not has_value(row)]
    who = {"events": "had the event", "censored": "had no event"}
    if len(set(kept)) == 1 and any(not outcome(it) and not is_blank(it.cells["label"]) for it in lost_rows):
        raise _invalid(
            f"{event} is filled in only for patients who {who[kept[0]]}, so the others would be left out. "
            "Write 1 for an event, and 0 for none."
        )
    lost = list(filter(None, map(outcome, lost_rows)))
    for name, count in Counter(lost).items():
        if kept and count > kept.count(name) and (name not in kept or outcome_difference(kept, lost)):
            raise _invalid(
                f"{time} has no time for {count} of the {count + kept.count(name)} patients who {who[name]}, "
                "and leaving them out would bias the study. If two columns hold the time, give `target` as "
                f"EVENT_TIME,LAST_SEEN, in that order. Otherwise fill those times in. {columns.tables[0]}"
            )
    columns.notes.extend(selection_note(f"The patients with no time under {time}", kept, lost))


def _event_reader(columns: Columns, event_values: str) -> Callable[[Row], bool]:
    if "event" not in columns.headings:
        raise columns.missing("event")
    heading = columns.headings["event"]
    cells = {word(row.cells["event"]).casefold() for row in columns.rows if not is_blank(row.cells["event"])}
    meanings: dict[str, bool | None]
    if named := {word(value).casefold() for value in event_values.split(",")} - {""}:
        if absent := named - cells:
            raise _invalid(f"{heading} never holds {some_of(sorted(absent))}, only {some_of(sorted(cells))}.")
        meanings = {cell: cell in named for cell in cells}
    elif OPPOSITE_HEADING.search(heading) and cells & ANSWERS.keys():
        raise _invalid(
            f"{heading} seems to say who had no event, which is the opposite of an event column. Say which "
            f"value means that the event happened, as in `event` {heading}=0."
        )
    else:
        meanings = {cell: _is_event(cell) for cell in cells}
    if unknown := sorted(cell for cell, meaning in meanings.items() if meaning is None):
        raise _invalid(
            f"{heading} holds {some_of(sorted(cells))}, and it is unclear whether {unknown[0]} is an event. "
            f"Use 1 and 0, or say which values are events, as in `event` {heading}={unknown[0]}."
        )

    def read(row: Row) -> bool:
        cell = word(row.cells["event"]).casefold()
        if cell not in meanings:  # only a patient with no slide can have another value
            raise UnreadableTargetError(f"It is unclear whether {cell} is an event.")
        return bool(meanings[cell])

    return read


def _is_event(cell: str) -> bool | None:
    """Whether a cell means an event, or None if unclear. It also reads cBioPortal's 1:DECEASED."""
    code, _, text = (part.strip() for part in cell.partition(":"))
    return EVENT_WORDS.get(text or code, ANSWERS.get(code))


def _invalid(message: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, message)
