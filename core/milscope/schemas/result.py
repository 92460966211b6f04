"""What an analysis answers: a job's `result`, and `result.json`."""

from typing import Literal

from milscope.schemas.base import Notice, Schema
from milscope.schemas.features import FeatureSpec
from milscope.schemas.slide import SlideInfo
from milscope.schemas.task import IfAny, Outcome

RESULT_FORMAT_VERSION = 1
Precision = Literal["exact", "fast"]
# TargetedMIL gives each tile a probability. A gated ACMIL alone gives only each tile's evidence.
TileScores = Literal["probability", "evidence"]


class Branch(Outcome):
    number: int  # from 1, as in the column attention_1
    map: str  # its attention map as a PNG: a URL, or a path relative to result.json


class ClassArea(Schema):
    area_mm2: float
    largest_focus_mm2: float


class Computation(Schema):
    """How the features were really obtained."""

    arithmetic: str  # fp32 or fp16; screening's and then the exact one, as in int8+fp32; or imported
    exact_tiles: int  # tiles whose features are the exact ones
    reused_tiles: int  # of those, the ones that were stored already
    note: str | None = None  # why `fast` computed every tile exactly


class Provenance(Schema):
    slide_sha256: str | None  # None for another tool's features with no slide attached
    model: str
    weights_sha256: str
    features: FeatureSpec
    mpp: float
    mpp_source: Literal["file", "user"]
    device: str
    precision: Precision
    computation: Computation
    version: str


class Result(Outcome):
    format_version: int = RESULT_FORMAT_VERSION
    # A class, a number as text, or "high risk" or "low risk". None is "no call".
    prediction: str | None
    target: IfAny[str] = None  # what `value` or `risk` is of
    no_call: Notice | None  # the reason, which is also the first warning
    heads: dict[str, dict[str, float]]  # the figures of each head alone
    branches: list[Branch]
    negative_class: str | None
    tile_count: int
    tile_scores: TileScores | None
    areas: dict[str, ClassArea] | None  # only where tile_scores is "probability"
    unreadable_tiles: list[tuple[int, int]]  # corners of the tiles left out for damage
    warnings: list[Notice]
    slide: SlideInfo
    seconds: dict[str, float]
    provenance: Provenance
