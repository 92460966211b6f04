"""How a cohort's tables are read. docs/training.md explains each option."""

from typing import Literal

from pydantic import Field, field_validator

from milscope.schemas.base import Schema
from milscope.schemas.task import TaskName

MOST_FOLDS = 100


class TableOptions(Schema):
    """Each text is a column's heading. Where it is None, the usual headings are looked for."""

    target: str | None = Field(None, description="The column to predict. By default label, or the model's.")
    task: TaskName | None = Field(None, description="The kind of target.")
    event: str | None = Field(
        None,
        description="For survival: who had the event, as COLUMN or COLUMN=VALUE. The target is the time.",
    )
    per: Literal["slide", "patient"] | None = Field(
        None, description="Whether a patient's slides are one bag."
    )
    folds: int | str | None = Field(None, description="Cross-validate in so many folds, or in a column's.")
    group_by: str | None = Field(None, description="A column whose slides stay together in every split.")
    slide_column: str | None = Field(None, description="If its heading is not recognised.")
    patient_column: str | None = Field(None, description="If its heading is not recognised.")
    site_column: str | None = Field(None, description="The column of the hospital or laboratory, or none.")
    split_column: str | None = Field(None, description="The column of train and test, or none.")

    @field_validator("folds")
    @classmethod
    def _digits_are_a_count(cls, folds: int | str | None) -> int | str | None:
        if isinstance(folds, str) and folds.strip().removeprefix("-").isdecimal():
            folds = int(folds)
        if folds == "" or (isinstance(folds, int) and not 2 <= folds <= MOST_FOLDS):
            raise ValueError(f"give 2 to {MOST_FOLDS} folds, or a heading")
        return folds
