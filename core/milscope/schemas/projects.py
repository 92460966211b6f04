"""Projects, the tokens that reach them, and what they hold on disk."""

from datetime import datetime
from typing import Annotated

from pydantic import ConfigDict, Field

from milscope.schemas.base import Schema

DEFAULT_PROJECT = "default"  # it always exists, and holds all that was stored before there were others
PROJECT_NAME_PATTERN = r"^\w([\w .@-]{0,58}[\w.@-])?$"  # it also names a folder
# The project of a slide or a cohort. A lab with one project never sees it.
OwnProject = Annotated[
    str,
    Field(exclude_if=lambda name: name == DEFAULT_PROJECT, description="Left out for the default project."),
]


class Project(Schema):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(examples=["lung"])


class TokenRequest(Schema):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="Who will hold it. The audit log shows this name.", examples=["ada"])
    read_only: bool = False
    projects: list[str] = Field(
        [],
        max_length=100,
        description="Any that is new comes into being. With none, it reaches every project.",
    )


class TokenRow(TokenRequest):
    created_at: datetime


class NewToken(TokenRow):
    token: str = Field(description="It cannot be shown again.")


class ProjectStorage(Schema):
    """What a project holds. A file that two projects have is stored once, and counted for both."""

    name: str
    slides: int
    cohorts: int
    models: int
    slide_bytes: int = Field(description="Uploads, and copies of slides in buckets.")
    feature_bytes: int
    result_bytes: int = Field(description="Results, reports and cohorts' tables.")
    model_bytes: int


class Unneeded(Schema):
    """What no slide and no model needs."""

    feature_bytes: int
    compiled_encoder_bytes: int
    bucket_copy_bytes: int


class Storage(Schema):
    projects: list[ProjectStorage]
    unneeded: Unneeded
    free_bytes: int
