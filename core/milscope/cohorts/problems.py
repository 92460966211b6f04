"""Faults in what the user gave are collected, so that one run names them all."""

from collections.abc import Sequence
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError


def refuse_if_any(problems: Sequence[str], table: Path) -> None:
    if problems:
        listed = "".join(f"\n  - {problem}" for problem in dict.fromkeys(problems))
        raise MilscopeError(ErrorCode.INVALID_INPUT, f"{table.name} cannot be used as it is:{listed}")


def some_of(names: Sequence[object], shown: int = 5) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + rest
