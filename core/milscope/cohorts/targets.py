"""Reads the target column as classes, as a number, or with an event column as survival."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from milscope.cohorts.cells import ANSWERS, is_blank, number, thousands_mark, word
from milscope.cohorts.columns import Columns, event_parts
from milscope.cohorts.problems import some_of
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
    if task == "classes":
        spellings = {cell.casefold(): cell for cell, _ in reversed(Counter(filled).most_common())}
        return Targets(
            task,
            has_value=lambda row: word(row.cells["label"]).casefold() in spellings,
            read=lambda row: (spellings[word(row.cells["label"]).casefold()], None),
        )
    read_number = _number_reader(filled, columns.headings["label"])
    if task == "number":
        return Targets(
            task,
            has_value=lambda row: not is_blank(row.cells["label"]),
            read=lambda row: (f"{read_number(row):.15g}", read_number(row)),
        )
    read_event = _event_reader(columns, event_parts(options)[1])

    def read_survival(row: Row) -> tuple[str, Survival]:
        if (time := read_number(row)) < 0:
            raise UnreadableTargetError(
                f"The time under {columns.headings['label']} is negative. Correct it."
            )
        return f"{time:.15g}", Survival(time, read_event(row))

    return Targets(
        task, lambda row: not any(is_blank(row.cells[it]) for it in ("label", "event")), read_survival
    )


def _likely_task(cells: Sequence[str], columns: Columns) -> TaskName:
    heading = columns.headings["label"]
    numbers = {number(cell) for cell in cells} - {None}
    if len(numbers) <= MOST_NUMERIC_CLASSES:
        return "classes"
    words = set(re.split(r"[\W_]+", heading.casefold()))
    if "event" in columns.headings or (words & TIME_WORDS and "age" not in words):
        raise _invalid(
            f"{heading} looks like a time of follow-up. For survival, name the column that says whether the "
            f"event happened with `event`. Otherwise give `task` number. {columns.tables[0]}"
        )
    columns.notes.append(f"{heading} has {len(numbers)} different numbers, so it is learned as a number.")
    return "number"


def _number_reader(cells: Sequence[str], heading: str) -> Callable[[Row], float]:
    unit = "%" if all(cell.endswith("%") for cell in cells) else ""
    mark = thousands_mark([cell.removesuffix(unit).strip() for cell in cells])
    if mark is None:
        example = next(cell for cell in cells if re.search(r"[.,]", cell))
        raise _invalid(
            f"Under {heading}, {example} could be thousands or a fraction. Save the column with a decimal "
            "point and no mark between thousands."
        )

    def read(row: Row) -> float:
        value = number(row.cells["label"].removesuffix(unit), mark)
        if value is None:
            raise UnreadableTargetError(
                f"{row.cells['label']!r} under {heading} is not a number. Correct it, or empty the cell."
            )
        return value

    return read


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
    return lambda row: bool(meanings[word(row.cells["event"]).casefold()])


def _is_event(cell: str) -> bool | None:
    """Whether a cell means an event, or None if unclear. It also reads cBioPortal's 1:DECEASED."""
    code, _, text = (part.strip() for part in cell.partition(":"))
    return EVENT_WORDS.get(text or code, ANSWERS.get(code))


def _invalid(message: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, message)
