"""How a cohort's tables are read. docs/training.md explains each option."""

from typing import Literal

from pydantic import field_validator

from milscope.schemas.base import Schema
from milscope.schemas.task import TaskName

MOST_FOLDS = 100


class TableOptions(Schema):
    """Each text is a column's heading. Where it is None, the usual headings are looked for."""

    target: str | None = None
    task: TaskName | None = None
    event: str | None = None  # a heading, or heading=value where that value means the event
    per: Literal["slide", "patient"] | None = None
    folds: int | str | None = None  # how many, or their column
    group_by: str | None = None
    slide_column: str | None = None
    patient_column: str | None = None
    site_column: str | None = None  # or "none"
    split_column: str | None = None  # or "none"

    @field_validator("folds")
    @classmethod
    def _digits_are_a_count(cls, folds: int | str | None) -> int | str | None:
        if isinstance(folds, str) and folds.strip().removeprefix("-").isdecimal():
            folds = int(folds)
        if folds == "" or (isinstance(folds, int) and not 2 <= folds <= MOST_FOLDS):
            raise ValueError(f"give 2 to {MOST_FOLDS} folds, or a heading")
        return folds
