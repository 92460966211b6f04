"""Which tissue a model could assess, and why it could not assess the rest."""

from enum import IntEnum
from typing import Literal

from pydantic import NonNegativeFloat

from milscope.schemas.base import Schema

Cause = Literal["focus", "ink", "unreadable", "unfamiliar"]


class Flaw(IntEnum):
    """Why a tile is not assessed, as arrays hold it. Results store these numbers."""

    NONE = 0
    UNREADABLE = 1
    FOCUS = 2
    INK = 3
    UNFAMILIAR = 4  # only in results that 0.2.0 stored
    GLASS = 5  # with tissue detection off, a blank tile. It is not tissue, so it counts for nothing.


CAUSES: dict[Flaw, Cause] = {
    Flaw.FOCUS: "focus",
    Flaw.INK: "ink",
    Flaw.UNREADABLE: "unreadable",
    Flaw.UNFAMILIAR: "unfamiliar",
}
CAUSE_WORDS: dict[Cause, str] = {
    "focus": "out of focus",
    "ink": "under ink",
    "unreadable": "unreadable",
    "unfamiliar": "unfamiliar tissue or stain",
}


class Staining(Schema):
    """What the colour of a slide's tiles says."""

    eosin: float | None  # how much more green than red and blue they absorb; None if all are under ink
    tissue: dict[Flaw, NonNegativeFloat]  # how much has each flaw, or none, in tiles. Fat counts for little.


class NotAssessed(Schema):
    tiles: int
    share: float  # of the tissue, in which fat counts for little
    area_mm2: float | None = None  # None without positions


class Assessment(Schema):
    """How much tissue was assessed. The tissue includes tiles that were left out as inked or unreadable."""

    assessed_share: float
    not_assessed: dict[Cause, NotAssessed]  # only the causes that occur
    not_checked: list[Cause]  # feature files have no pixels, and some models no memory of their tissue
