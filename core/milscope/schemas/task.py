"""What a model is asked to predict, and what it answers."""

from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import Field

from milscope.schemas.base import Schema

TaskName = Literal["classes", "number", "survival"]
FEWEST_EVENTS = 5  # that a survival model learns from
Value = TypeVar("Value")
# A field that is left out of the JSON where it does not apply.
IfAny = Annotated[Value | None, Field(exclude_if=lambda value: value is None)]


class Survival(NamedTuple):
    time: float  # until the event, or until the patient was last seen
    event: bool


Target = str | float | Survival  # a class's name, a number, or a follow-up


class Outcome(Schema):
    """What a model, one head or one branch says of a sample. The task decides which field is filled."""

    probabilities: dict[str, float] = {}  # by class
    value: IfAny[float] = None  # in the unit of the target column
    risk: IfAny[float] = None  # the log of the hazard, relative to the median training sample

    @property
    def figures(self) -> dict[str, float]:
        """The probabilities by class, or one figure named "value" or "risk"."""
        return self.probabilities or self.model_dump(include={"value", "risk"})
