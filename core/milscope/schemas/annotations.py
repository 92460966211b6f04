"""The bodies of the routes for annotations and for the review queue."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field

from milscope.schemas.api import JobId, SlideId
from milscope.schemas.base import Schema


class AnnotationFeature(Schema):
    """A GeoJSON feature as it was sent. The service adds `label`, `author` and `created_at`."""

    model_config = ConfigDict(extra="allow")

    type: Literal["Feature"] = "Feature"
    id: str
    geometry: dict[str, Any] = Field(description="In level-0 pixels from the origin of the slide's bounds.")
    properties: dict[str, Any]
    label: str = Field(description="A region's class, or else its name.", examples=["tumour"])
    author: str = Field(description="The name of the token that added it.", examples=["pathologist"])
    created_at: datetime


class Annotations(Schema):
    """A slide's annotations, as QuPath imports them."""

    type: Literal["FeatureCollection"] = "FeatureCollection"
    revision: int = Field(description="How many times the annotations have been changed.")
    features: list[AnnotationFeature]


class AnnotationEdit(Schema):
    model_config = ConfigDict(extra="forbid")

    revision: int = Field(ge=0, le=2**31 - 1, description="The last revision that the sender has seen.")
    add: dict[str, Any] | list[Any] = Field([], description="The features to add, as GeoJSON.")
    remove: list[str] = Field([], description="The ids of the features to remove.")


class AnnotationRevision(Schema):
    revision: int
    author: str = Field(examples=["pathologist"])
    created_at: datetime
    added: int = Field(description="An annotation that was edited counts as added and as removed.")
    removed: int


class ReviewTile(Schema):
    """Its position is in level-0 pixels from the origin of the slide's bounds."""

    slide_id: SlideId
    slide: str = Field(description="As the cohort's table spells it.", examples=["case-17.svs"])
    job_id: JobId = Field(description="The result that scored it.")
    revision: int = Field(description="The revision of the slide's annotations. Send it with the answer.")
    x: int
    y: int
    width: int
    height: int
    class_name: str = Field(description="What the tile may show: the slide's label.", examples=["tumour"])
    probability: float = Field(description="The model's probability of that class.", examples=[0.48])


class ReviewQueue(Schema):
    study_id: JobId = Field(description="The training job whose models were asked.")
    classes: list[str]
    negative_class: str | None
    items: list[ReviewTile]
