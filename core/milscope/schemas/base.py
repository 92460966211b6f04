"""What all schemas share."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Notice(Schema):
    """An error or a warning: a code for programs and a message for people."""

    code: str
    message: str
