"""A model's `model.json`."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from milscope.schemas.base import Schema
from milscope.schemas.features import GIGAPATH_CROP, FeatureSpec
from milscope.schemas.task import IfAny, TaskName

MODEL_FORMAT_VERSION = 2
MODEL_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
ModelName = Annotated[str, StringConstraints(pattern=MODEL_NAME_PATTERN)]
Width = Annotated[int, Field(ge=1, le=16_384)]


class TrainingData(Schema):
    description: str
    slide_counts: dict[str, int] = {}  # by class
    # Digests, so that evaluation can recognise training data and the card names no patient.
    slide_sha256s: list[str] = []
    patient_sha256s: list[str] = []
    labels: IfAny[dict[str, str]] = None  # what each slide was learned as, by its digest
    calibration_sha256s: list[str] = []  # the slides that were used only for calibration

    @property
    def learned_sha256s(self) -> set[str]:
        """The digests of the slides that the networks themselves learned from."""
        return set(self.slide_sha256s) - set(self.calibration_sha256s)


class HeadSpec(Schema):
    """A head's title, and beside it the settings of its networks, which differ from head to head."""

    model_config = ConfigDict(extra="allow")

    title: str


class TargetScale(Schema):
    """The mean and the standard deviation of a number in the training data."""

    mean: float
    deviation: float = Field(gt=0)


class HeadCalibration(Schema):
    """exp(log_scale + size * log_scale_per_size) * outputs + offsets + size * offsets_per_size."""

    weight: float = Field(ge=0, le=1)  # this head's share of the answer
    log_scale: float
    log_scale_per_size: float
    offsets: list[float]
    offsets_per_size: list[float]


class Calibration(Schema):
    """How to scale, shift and weight each head's outputs.

    In HeadCalibration's formula, `size` is log(tile count / typical_tiles), with the count clamped between
    `fewest_tiles` and `most_tiles`. With no negative class, `size` is 0.
    """

    heads: dict[str, HeadCalibration]
    typical_tiles: int = Field(ge=1)
    fewest_tiles: int = Field(ge=1)
    most_tiles: int = Field(ge=1)


class NormalMarks(Schema):
    """The most that a model's map marks as a lesion on nearly all slides of the negative class."""

    largest_focus_tiles: int = Field(ge=0)
    marked_share: float = Field(ge=0, le=1)


class Reference(Schema):
    """How a slide unlike the training data is recognised. The tensors are among the weights."""

    components: Width
    prototypes: Width
    # No call where a slide's median tile lies this many times further from the prototypes than usual.
    novelty_limit: float = Field(gt=0)
    most_tiles: int = Field(ge=1)
    # Format 1 has none of these three fields. A tile is unfamiliar if its own novelty is over the first
    # limit, or that of its neighbourhood is over the second.
    tile_novelty_limit: float | None = Field(default=None, gt=0)
    region_novelty_limit: float | None = Field(default=None, gt=0)
    normal_marks: NormalMarks | None = None


class ModelCard(Schema):
    format_version: int = MODEL_FORMAT_VERSION
    name: ModelName
    description: str = ""
    limitations: list[str] = []
    task: TaskName = "classes"
    target: str | None = None  # the heading of the column that it learned to predict
    event: str | None = None  # for survival, the column that says who had the event, as it was given
    target_scale: TargetScale | None = None
    per: Literal["slide", "patient"] = "slide"  # what one training sample was
    classes: list[str] = []  # none for a number or survival
    negative_class: str | None = None
    features: FeatureSpec
    feature_width: Width | None = None  # None, with no heads, only before the model is fitted
    heads: dict[str, HeadSpec] = {}
    ensemble_size: int = Field(1, ge=1, le=64)  # how many networks of each head are averaged
    calibration: Calibration | None = None
    reference: Reference | None = None
    training_data: TrainingData | None = None
    metrics: dict[str, float] = {}
    weights_sha256: str = ""  # filled in when the model is saved

    @model_validator(mode="after")
    def _classes_are_coherent(self) -> Self:
        if len(self.classes) == 1 or bool(self.classes) != (self.task == "classes"):
            raise ValueError("classes need at least two names, and other tasks none")
        if len({name.casefold() for name in self.classes if name.strip()}) < len(self.classes):
            raise ValueError("each class needs a name of its own")
        if self.negative_class not in (None, *self.classes):
            raise ValueError("the negative class must be one of the classes")
        return self

    @model_validator(mode="after")
    def _calibration_is_coherent(self) -> Self:
        if self.calibration:
            heads = self.calibration.heads
            lengths = {len(row) for head in heads.values() for row in (head.offsets, head.offsets_per_size)}
            total_weight = sum(head.weight for head in heads.values())
            is_whole = heads.keys() == self.heads.keys() and abs(total_weight - 1) < 1e-6
            if not is_whole or lengths != {len(self.classes) or 1}:
                raise ValueError("the calibration does not fit the heads and classes")
        return self

    @model_validator(mode="before")
    @classmethod
    def _upgrade_format_1(cls, fields: Any) -> Any:
        """Format 1 kept the feature width among the heads, had a place for each of two heads, and no crop."""
        if not isinstance(fields, dict) or fields.get("format_version") != 1:
            return fields
        old, titles = dict(fields.get("heads") or {}), {"acmil": "ACMIL", "targetedmil": "TargetedMIL"}
        heads = {name: {"title": title, **old[name]} for name, title in titles.items() if old.get(name)}
        upgraded = {"format_version": 2, "feature_width": old.get("feature_width"), "heads": heads}
        return fields | upgraded | {"features": _with_unrecorded_crop(fields.get("features"))}


def _with_unrecorded_crop(features: object) -> FeatureSpec:
    """Add the crop to a model in format 1 that learned from other tools' GigaPath features.

    Only feature files leave the weights unknown. Among that release's encoders, only GigaPath is bicubic and
    has no arguments. That identifies it even where a folder has replaced its name.
    """
    spec = FeatureSpec.model_validate(features)
    encoder = spec.encoder
    if encoder.weights_sha256 or encoder.arguments or encoder.resize_filter != "bicubic":
        return spec
    return spec.model_copy(update={"encoder": encoder.model_copy(update={"crop": GIGAPATH_CROP})})


def without_digests(card: ModelCard) -> ModelCard:
    """Return the card without its training data's digests, against which a guessed id could be tested."""
    if card.training_data is None:
        return card
    shown = TrainingData(
        description=card.training_data.description, slide_counts=card.training_data.slide_counts
    )
    return card.model_copy(update={"training_data": shown})
