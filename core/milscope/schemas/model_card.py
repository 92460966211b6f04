"""A model's `model.json`."""

from typing import Annotated

from pydantic import Field, StringConstraints

from milscope.schemas.base import Schema
from milscope.schemas.features import FeatureSpec

MODEL_FORMAT_VERSION = 1
ModelName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]


class TrainingData(Schema):
    description: str
    slide_counts: dict[str, int] = {}  # by class
    # Digests, so that evaluation can recognise training data and the card names no patient.
    slide_sha256s: list[str] = []
    patient_sha256s: list[str] = []


class ModelCard(Schema):
    format_version: int = MODEL_FORMAT_VERSION
    name: ModelName
    description: str = ""
    limitations: list[str] = []
    classes: list[str] = Field(min_length=2)
    negative_class: str | None = None
    features: FeatureSpec
    training_data: TrainingData | None = None
    metrics: dict[str, float] = {}
    weights_sha256: str = ""  # filled in when the model is saved
