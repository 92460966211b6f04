"""What a model is asked to predict, and what it answers."""

from itertools import accumulate
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import Field

from milscope.schemas.base import Schema

TaskName = Literal["classes", "grade", "number", "survival"]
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


class OperatingPoint(Schema):
    """A sample is called `negative` if the other classes together have a probability below the threshold."""

    negative: str
    threshold: float = Field(ge=0, le=1)
    sensitivity: float = Field(gt=0, lt=1)  # that the threshold was chosen for

    def describe(self) -> str:
        return (
            f"{self.negative} only where its probability is over {1 - self.threshold:.4g}, "
            f"chosen for {100 * self.sensitivity:g}% sensitivity"
        )


def class_called(probabilities: dict[str, float], task: TaskName, point: OperatingPoint | None = None) -> str:
    """The likeliest class, or the median grade. An operating point first rules on the negative class."""
    if point:
        probabilities = {name: it for name, it in probabilities.items() if name != point.negative}
        if sum(probabilities.values()) < point.threshold:
            return point.negative
    if task != "grade":
        return max(probabilities, key=probabilities.__getitem__)
    totals = list(accumulate(probabilities.values()))
    return next(name for name, total in zip(probabilities, totals, strict=True) if 2 * total >= totals[-1])
