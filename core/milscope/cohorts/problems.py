"""Collects a table's faults with their rows, so that one error can list them all."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Notice, Subject

MOST_NAMED = 50  # rows in one line


class NamedRow(Protocol):
    @property
    def row(self) -> int: ...

    @property
    def name(self) -> str: ...


class Problems(list[Notice]):
    def add(
        self,
        message: str,
        *about: NamedRow | int,
        code: ErrorCode = ErrorCode.INVALID_INPUT,
        column: str | None = None,
    ) -> None:
        """Add the problem once for each row that it is about, or once for the whole table."""
        subjects: list[Subject | None] = [
            Subject(row=one, column=column)
            if isinstance(one, int)
            else Subject(row=one.row, column=column, slide=one.name)
            for one in about
        ]
        subjects = subjects or [Subject(column=column) if column else None]
        self.extend(Notice(code=code, message=message, subject=subject) for subject in subjects)

    def refuse_if_any(self, table: Path) -> None:
        """Raise one error that holds every problem. In its text, rows with the same problem share a line."""
        notices = list(dict.fromkeys(self))
        if not notices:
            return
        places: dict[str, list[str]] = defaultdict(list)
        for notice in notices:
            code = "" if notice.code == ErrorCode.INVALID_INPUT else f"{notice.code}: "
            places[code + notice.message] += filter(None, [_place(notice.subject)])
        lines = [f"{some_of(rows, MOST_NAMED)}: {text}" if rows else text for text, rows in places.items()]
        listed = "".join(f"\n  - {line}" for line in lines)
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"{table.name} cannot be used as it is:{listed}", notices
        )


def some_of(names: Sequence[object], shown: int = 5) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + rest


def _place(subject: Subject | None) -> str | None:
    if subject is None or subject.row is None:
        return None
    return f"{subject.slide} (row {subject.row})" if subject.slide else f"row {subject.row}"
