"""Everything an operator can set, read from MILSCOPE_* environment variables."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MILSCOPE_", env_ignore_empty=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("milscope"))
    token: SecretStr | None = None
    redis_url: str | None = None
    database_url: str | None = None
    default_model: str = "lymph-node"

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    threads: int | None = Field(None, ge=1)
    # An analysis that makes no progress for this long is taken to hang, and is killed.
    stall_seconds: float = Field(300, gt=0)
