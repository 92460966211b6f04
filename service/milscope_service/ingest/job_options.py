"""A job's options as a form or a tus header carries them: all as text."""

from collections.abc import Mapping

from pydantic import ValidationError
from pydantic_core import from_json

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import JobOptions
from milscope_service.problems import invalid_input


def parse_options(fields: Mapping[str, bytes]) -> JobOptions:
    texts = {name: value.decode("utf-8-sig", errors="replace").strip() for name, value in fields.items()}
    values: dict[str, object] = {name: text for name, text in texts.items() if text}  # a blank is not given
    try:
        if "outline" in values:
            values["outline"] = from_json(texts["outline"])
        return JobOptions.model_validate(values)
    except ValidationError as error:
        raise invalid_input({**fault, "loc": ("form", *fault["loc"])} for fault in error.errors()) from error
    except ValueError as error:
        raise MilscopeError(ErrorCode.INVALID_INPUT, f"The outline is not GeoJSON: {error}.") from error
