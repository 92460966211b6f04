"""`report.json`. docs/training.md defines each score."""

from datetime import datetime
from typing import Literal

from milscope.cohorts.labels import Split
from milscope.schemas.base import Notice, Schema
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_models.training.descent import LearningCurve
from milscope_pipelines.report.localisation import Localisation
from milscope_pipelines.report.metrics import Estimate

REPORT_FORMAT_VERSION = 1
TileScoreKind = Literal["probability", "evidence", "attention"]


class SlideScore(Schema):
    slide: str
    patient: str | None
    label: str
    prediction: str | None  # None is "no call"
    no_call: Notice | None
    probabilities: dict[str, float]
    heads: dict[str, dict[str, float]]
    tile_count: int
    attention_entropy: float | None  # 1 is even attention, and 0 is all on one tile
    top_10_attention: float | None
    warnings: list[Notice]


class LeftOut(Schema):
    slide: str
    label: str
    error: Notice


class Scores(Schema):
    slides: int
    patients: int
    no_calls: int
    auc: Estimate | None  # None where all slides are of one class
    macro_f1: Estimate | None
    accuracy: Estimate | None
    accuracy_of_calls: Estimate | None
    brier: float


class ClassScores(Schema):
    slides: int
    called: dict[str, int]  # a row of the confusion matrix, less the no calls
    no_calls: int
    auc: Estimate | None
    sensitivity: Estimate | None
    precision: Estimate | None


class CalibrationBin(Schema):
    slides: int
    predicted: float
    observed: float


class Calibration(Schema):
    of_class: str | None  # None for the likeliest class of each slide
    bins: list[CalibrationBin]
    expected_error: float


class AttentionSpread(Schema):
    """Means over slides."""

    entropy: float
    top_10_mass: float


class CrossValidation(Schema):
    pooled: Scores
    folds: list[Scores]


class Training(Schema):
    options: TrainingOptions
    slides: dict[Split, list[str]]
    curves: dict[str, LearningCurve]
    cross_validation: CrossValidation | None


class Report(Schema):
    format_version: int = REPORT_FORMAT_VERSION
    version: str
    created_at: datetime
    table: str
    basis: str  # which slides were scored
    notes: list[str]
    scores: Scores
    heads: dict[str, Scores]
    classes: dict[str, ClassScores]
    calibration: Calibration
    attention: AttentionSpread | None
    localisation: dict[TileScoreKind, Localisation]
    training: Training | None
    left_out: list[LeftOut]
    slides: list[SlideScore]
    model: ModelCard
