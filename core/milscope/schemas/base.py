"""What all schemas share."""

from pydantic import BaseModel, ConfigDict, Field


class Schema(BaseModel):
    # A field with a default is in every answer, and the OpenAPI description says so.
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, json_schema_serialization_defaults_required=True
    )


class Subject(Schema):
    """The place in a table that a problem is about."""

    row: int | None = None  # as a spreadsheet numbers it
    column: str | None = None
    slide: str | None = None  # as the table spells it


class Notice(Schema):
    """A problem, be it an error or a warning: a code for programs, and a message for people.

    The message gives the cause and then the remedy. It names an option as Python and REST do, in
    backticks (`tile_um`), and the command line shows that as a flag.
    """

    code: str
    message: str
    # Without one, the problem is about the slide, job or table that was asked about.
    subject: Subject | None = Field(default=None, exclude_if=lambda subject: subject is None)
