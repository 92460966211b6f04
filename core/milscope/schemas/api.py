"""The bodies of the HTTP API."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import ConfigDict, Field

from milscope.schemas.base import Notice, Schema
from milscope.schemas.model_card import ModelCard
from milscope.schemas.projects import DEFAULT_PROJECT, OwnProject
from milscope.schemas.result import HeldOut, Precision, Result
from milscope.schemas.slide import COARSEST_UM, FINEST_UM
from milscope.schemas.task import IfAny

Item = TypeVar("Item")
SlideId = Annotated[str, Field(examples=["9f1c2d7e5b8a4c36a0d4e6f813b7c529"])]
JobId = Annotated[str, Field(examples=["52be07c4d19e4f8ab3a65c0e2f7d9841"])]
SlideOrder = Literal[
    "created", "-created", "name", "-name", "probability", "-probability", "value", "-value", "risk", "-risk"
]
ANALYSE_SLIDE = "analyse_slide"  # the kind of job that gives a slide its result
EMBED_TILES = "embed_tiles"  # a part of that: a range of a large slide's tiles
EMBED_SLIDE, FIT_FOLD = "embed_slide", "fit_fold"  # the parts of a study
HELD_OUT = "held_out"  # a slide's result in a study. It is recorded as a job that has succeeded.
RESULT_KINDS = (ANALYSE_SLIDE, HELD_OUT)


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING)


class JobOptions(Schema):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"model": "lymph-node", "mpp": 0.25}]}
    )

    model: str | None = Field(None, max_length=200, description="By default, the service's default model.")
    mpp: float | None = Field(
        None,
        ge=FINEST_UM,
        le=COARSEST_UM,
        description="Micrometres per pixel. It wins over the file's own value.",
    )
    precision: Precision = "exact"
    detect_tissue: bool = Field(True, description="If false, every tile is analysed.")
    quality_checks: bool = Field(True, description="If false, tiles are not checked for focus or ink.")
    priority: int = Field(0, ge=-1000, le=1000, description="Higher runs first.")
    outline: dict[str, Any] | list[Any] | None = Field(
        None, description="GeoJSON of the regions to include or exclude."
    )


class Registration(JobOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"path": "/mnt/scanner/case-17.svs"}]})

    path: str = Field(
        min_length=1, max_length=4096, description="A slide on the server's own disk, or an s3:// address."
    )


class Accepted(Schema):
    slide_id: SlideId
    job_id: JobId


class Progress(Schema):
    stage: str = Field(examples=["embedding"])
    done: int = Field(examples=[1200])
    total: int = Field(examples=[3600])


class Summary(Schema):
    """As much of a result as a row of a list shows."""

    prediction: str | None = Field(examples=["tumour"])
    probabilities: dict[str, float] = Field(
        description="Empty for a number or a risk.", examples=[{"normal": 0.03, "tumour": 0.97}]
    )
    probability: IfAny[float] = Field(
        default=None,
        description="What lists sort by: the chance of any class but the negative one or, for a model "
        "with no negative class, of the likeliest class.",
        examples=[0.97],
    )
    probability_of: IfAny[str] = Field(
        default=None, description="What `probability` is the chance of.", examples=["tumour"]
    )
    value: IfAny[float] = Field(default=None, description="The answer of a model that predicts a number.")
    risk: IfAny[float] = Field(default=None, description="The answer of a survival model.")
    target: IfAny[str] = Field(default=None, description="What `value` or `risk` is of.")
    held_out: IfAny[HeldOut] = None
    tile_count: int = Field(examples=[3600])
    warnings: list[Notice]


class JobState(Schema):
    """What is known of a job of any kind."""

    id: JobId
    kind: str = Field(examples=[ANALYSE_SLIDE])
    parent_id: JobId | None = Field(description="The job that this one is a part of.")
    status: Status
    progress: Progress
    error: Notice | None
    waiting: Notice | None = Field(description="Why a queued job cannot start: no worker is alive.")
    priority: int
    attempts: int = Field(description="How often a worker has taken the job.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class JobRow(JobState):
    """A slide's analysis, as a list shows it."""

    slide_id: SlideId
    model: str = Field(examples=["lymph-node"])
    mpp: float | None = Field(description="The value that the user gave.")
    precision: Precision
    detect_tissue: bool = True
    quality_checks: bool = True
    summary: Summary | None


class Job(JobRow):
    result: Result | None


class SlideRow(Schema):
    id: SlideId
    name: str = Field(examples=["case-17.svs"])
    project: OwnProject = DEFAULT_PROJECT
    source: Literal["uploaded", "registered"]
    size_bytes: int
    sha256: str | None = Field(description="Of the content. A registered slide has none until its job runs.")
    created_at: datetime
    job: JobRow = Field(description="The newest job.")
    result_job: JobRow | None = Field(
        description="The newest job that succeeded. Filters, sorting and counts go by its result."
    )


class Page(Schema, Generic[Item]):
    items: list[Item]
    total: int = Field(description="How many match, on all pages.")
    offset: int
    limit: int


class SlideCounts(Schema):
    """How many slides each filter of the list would give."""

    total: int
    statuses: dict[Status, int]
    calls: dict[str, int] = Field(description="By class or risk group. A number is not a call.")
    no_call: int
    warnings: dict[str, int]


class Models(Schema):
    items: list[ModelCard]
    default: str
    default_is_fixed: bool = Field(False, description="Whether MILSCOPE_DEFAULT_MODEL names the default.")
    shipped: list[str] = Field([], description="The models that come with milscope, and cannot be removed.")
    projects: IfAny[dict[str, str]] = Field(
        default=None, description="The project of each model, where those of several projects are listed."
    )


class Upload(Schema):
    offset: int
    length: int
    slide_id: SlideId | None = Field(description="Set once the last byte has arrived.")
    job_id: JobId | None


class Caller(Schema):
    name: str = Field(description="The token's name.", examples=["pathologist"])
    read_only: bool
    projects: IfAny[tuple[str, ...]] = Field(
        default=None, description="Left out if it reaches every project."
    )


class SignedIn(Caller):
    choices: IfAny[list[str]] = Field(default=None, description="The projects that it reaches, if several.")


class Health(Schema):
    status: Literal["ok"] = "ok"


class Check(Schema):
    ok: bool
    detail: str


class Readiness(Schema):
    ready: bool
    checks: dict[Literal["catalog", "broker", "workers", "disk", "erasures"], Check]


class Problem(Schema):
    """RFC 9457 problem details."""

    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    detail: str = Field(examples=["There is no such job. It may have been deleted with its slide."])
    code: str = Field(examples=["not_found"])
    problems: IfAny[list[Notice]] = Field(default=None, description="All that is wrong with a refused table.")
