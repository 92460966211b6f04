"""A cohort's slides as its tables describe them, and the samples that a model learns from or scores."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from milscope.cohorts.slide_lookup import SlideInput
from milscope.schemas.task import Survival, Target

Split = Literal["train", "validation", "test"]
Per = Literal["slide", "patient"]


@dataclass(frozen=True)
class Entry:
    """One slide. The ids `patient`, `site` and `chosen_group` are in lower case, without spaces."""

    row: int
    name: str  # as the table gives it
    source: SlideInput
    label: str  # a class, or a number or a time as text
    patient: str | None
    split: Split | None
    mpp: float | None
    value: float | Survival | None = None  # the target, unless it is a class
    patient_name: str | None = None  # as the table gives it
    fold: str | None = None
    site: str | None = None
    chosen_group: str | None = None
    sha256: str | None = None  # where it is known without reading the slide
    covariates: tuple[tuple[str, float | str | None], ...] = ()  # each heading with its value, if it has one
    subgroups: tuple[tuple[str, str], ...] = ()  # each heading with the name of the slide's group

    @property
    def target(self) -> Target:
        return self.label if self.value is None else self.value

    @property
    def target_text(self) -> str:
        if isinstance(self.value, Survival):
            return f"{self.value.time:g}, {'event' if self.value.event else 'censored'}"
        return self.label

    @property
    def case(self) -> str:
        """The patient, or else the group, or else the slide. Slides of one case are not independent."""
        return self.patient or self.chosen_group or f"slide {self.name.casefold()}"

    @property
    def group(self) -> str:
        """Slides of one group stay on one side of every split."""
        return self.chosen_group or self.case

    def __str__(self) -> str:
        return f"{self.name} (row {self.row})"


@dataclass(frozen=True)
class Sample:
    """What gets one answer from a model: one slide, or all of a patient's as one bag."""

    slides: tuple[Entry, ...]

    @property
    def target(self) -> Target:
        return self.slides[0].target

    @property
    def case(self) -> str:
        return self.slides[0].case


def samples_of(entries: Iterable[Entry], per: Per) -> list[Sample]:
    members: dict[str | Entry, list[Entry]] = defaultdict(list)
    for entry in entries:
        members[entry.patient if per == "patient" and entry.patient else entry].append(entry)
    return [Sample(tuple(slides)) for slides in members.values()]
