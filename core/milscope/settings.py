"""Everything an operator can set, read from MILSCOPE_* environment variables."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.mistakes import describe_mistake
from milscope.schemas.projects import DEFAULT_PROJECT, PROJECT_NAME_PATTERN

BucketPlace = Annotated[str, Field(pattern=r"^s3://[\w.-]+(/[^/*]+)*$")]  # a bucket, or a folder in one
_EXAMPLES = {
    "database_url": "postgresql://user:password@host/database",
    "device": "auto, cpu, cuda or cuda:1",
    "public_buckets": "s3://camelyon-dataset",
    "public_url": "https://lab.example/milscope",
    "redis_url": "redis://host:6379/0",
    "requester_pays_buckets": "s3://archive",
    "slide_buckets": "s3://archive/scans,s3://research",
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MILSCOPE_", env_ignore_empty=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("milscope"))
    token: SecretStr | None = None
    redis_url: str | None = Field(None, pattern=r"^rediss?://", repr=False)
    database_url: str | None = Field(None, pattern=r"^(postgres(ql)?|sqlite)(\+\w+)?://", repr=False)
    # Whose models and features to use. A worker sets it for each job, and the gateway for each request.
    project: str = Field(DEFAULT_PROJECT, pattern=PROJECT_NAME_PATTERN)
    default_model: str | None = None  # it overrides the one chosen: see `model_store.default_model`

    # The address that users see, where a proxy stands in front of the gateway.
    public_url: str | None = Field(None, pattern=r"^https?://[^/?#\s]+(/[\w.~/-]*)?$")
    slide_folders: Annotated[list[Path], NoDecode] = []
    slide_buckets: Annotated[list[BucketPlace], NoDecode] = []
    public_buckets: Annotated[list[BucketPlace], NoDecode] = []  # read without credentials
    requester_pays_buckets: Annotated[list[BucketPlace], NoDecode] = []
    max_upload_bytes: int = Field(64 * 2**30, gt=0)
    lease_seconds: float = Field(30, ge=3, allow_inf_nan=False)

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    threads: int | None = Field(None, ge=1)
    # An analysis that makes no progress for this long is taken to hang, and is killed.
    stall_seconds: float = Field(300, gt=0)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(_secrets_dir=os.environ.get("MILSCOPE_SECRETS_DIR") or None, **values)
        except ValidationError as error:
            raise MilscopeError(ErrorCode.INVALID_INPUT, " ".join(map(_describe, error.errors()))) from None

    @field_validator("data_dir")
    @classmethod
    def _make_absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("slide_folders", mode="before")
    @classmethod
    def _split_like_path(cls, folders: object) -> object:
        return [part for part in folders.split(os.pathsep) if part] if isinstance(folders, str) else folders

    @field_validator("slide_buckets", "public_buckets", "requester_pays_buckets", mode="before")
    @classmethod
    def _split_at_commas(cls, places: object) -> object:
        if not isinstance(places, str):
            return places
        return [part.strip().removesuffix("/") for part in places.split(",") if part.strip()]

    @property
    def path_prefix(self) -> str:
        return urlsplit(self.public_url or "").path.rstrip("/")


def _describe(mistake: Mapping[str, Any]) -> str:
    """Say what is wrong with a setting, without its value, which may hold a password."""
    name = str(mistake["loc"][0])
    sentence = describe_mistake(mistake, f"MILSCOPE_{name.upper()}")
    return f"{sentence} Write it as in {_EXAMPLES[name]}." if name in _EXAMPLES else sentence
