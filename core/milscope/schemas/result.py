"""What an analysis answers: a job's `result`, and `result.json`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from milscope.geometry import Rect
from milscope.schemas.assessment import Assessment
from milscope.schemas.base import Notice, Schema
from milscope.schemas.features import FeatureSpec
from milscope.schemas.slide import SlideInfo
from milscope.schemas.task import IfAny, Outcome

RESULT_FORMAT_VERSION = 2
LIKELY_FROM = 0.5  # the probability that makes a suspect place a lesion
Precision = Literal["exact", "fast"]
# TargetedMIL gives each tile a probability. A gated ACMIL alone gives only each tile's evidence.
TileScores = Literal["probability", "evidence"]
# What a tile map's values mean, which decides its colours and legend.
MapScale = Literal[
    "probability",  # of a class, from 0 to 1, from that tile alone
    "evidence",  # from 0 to 1: how much the tile speaks for a class in a slide classifier
    "effect",  # how far the tile pulls a number or a risk up or down, in the cohort's standard deviations
    "label",  # an index into the model's classes
    "attention",  # weights that sum to 1 over the slide
]


class MapInfo(Schema):
    """A tile map without its values."""

    name: str
    scale: MapScale
    title: str
    class_name: IfAny[str] = None
    branch: IfAny[int] = None


class Branch(Outcome):
    number: int  # from 1, as in the column attention_1
    # Its attention map as a PNG: a URL, or a path relative to result.json. None without positions.
    map: str | None


class ClassArea(Schema):
    area_mm2: float
    largest_focus_mm2: float


class Lesion(Schema):
    """Marked tiles that lie together. Below a probability of 0.5 it is only a suspect place."""

    label: str
    length_mm: float  # its longest extent
    area_mm2: float  # of its marked tiles
    probability: float  # that a slide is positive if this is its strongest place, whatever lies around it
    box: Rect
    category: IfAny[str] = None  # an estimate from its length: of the largest, if the model has categories

    @property
    def is_likely(self) -> bool:
        return self.probability >= LIKELY_FROM


class HeldOut(Schema):
    """The result comes from a study, and from a model that was not trained on this slide."""

    fold: str | None  # the fold that held the slide out; None for a test set
    label: str  # the slide's true class, number or follow-up, in words


class OutlineCoverage(Schema):
    """An outline limited the analysis."""

    tissue_share: float  # of the slide's tissue tiles, those that the outline kept


class StoredAs(Schema):
    """Where a result's features lie among the slide's stored ones."""

    key: str = Field(pattern="^[0-9a-f]{32}$")  # the names of their shards begin with it
    kind: str  # equal where features are comparable: a digest of the encoder, its weights and the tile size


class Computation(Schema):
    """How the features were really obtained."""

    arithmetic: str  # fp32 or fp16; screening's and then the exact one, as in int8+fp32; or imported
    exact_tiles: int  # tiles whose features are the exact ones
    reused_tiles: int  # of those, the ones that were stored already
    note: str | None = None  # why `fast` computed every tile exactly
    stored_as: IfAny[StoredAs] = None  # None for feature files and patches, and in older results


class Provenance(Schema):
    slide_sha256: str | None  # None for another tool's features with no slide attached
    model: str
    weights_sha256: str
    features: FeatureSpec
    mpp: float | None  # None for features without positions
    mpp_source: Literal["file", "user"] | None
    device: str
    precision: Precision
    detect_tissue: bool = Field(default=True, exclude_if=bool)
    quality_checks: bool = Field(default=True, exclude_if=bool)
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
    # False for features that came without coordinates: there is then no picture, area or GeoJSON.
    has_positions: bool = Field(default=True, exclude_if=bool)
    maps: IfAny[list[MapInfo]] = None  # None in format 1, whose maps follow from the other fields
    tile_scores: TileScores | None
    # The strongest first. None without positions or a negative class, and in older results.
    lesions: IfAny[list[Lesion]] = None
    cannot_rule_out: IfAny[str] = None  # what a negative call leaves open, as a sentence
    areas: dict[str, ClassArea] | None  # only where tile_scores is "probability"
    unreadable_tiles: list[tuple[int, int]]  # corners of the tiles left out for damage
    inked_tiles: IfAny[list[tuple[int, int]]] = None  # and of those left out for ink over tissue
    assessment: IfAny[Assessment] = None  # None in format 1
    outline: IfAny[OutlineCoverage] = None
    held_out: IfAny[HeldOut] = None
    warnings: list[Notice]
    slide: SlideInfo
    seconds: dict[str, float]
    provenance: Provenance

    @model_validator(mode="after")
    def _drop_baseless_figures(self) -> Self:
        """With no tile assessed, a model's figures rest on nothing. Release 0.2.0 stored them."""
        if self.no_call and self.assessment and not self.assessment.assessed_share:
            branches = [Branch(number=branch.number, map=branch.map) for branch in self.branches]
            # It is frozen.
            vars(self).update(dict(Outcome()), heads={}, branches=branches, areas=None, lesions=None)
        return self
