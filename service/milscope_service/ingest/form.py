"""A multipart upload, written to disk and hashed as it arrives."""

import hashlib
from collections.abc import Mapping
from typing import BinaryIO

from pydantic import ValidationError
from pydantic_core import from_json
from python_multipart.multipart import MultipartParser, parse_options_header

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_OUTLINE_BYTES
from milscope.schemas.api import JobOptions
from milscope.storage.free_space import require_room
from milscope_service.ingest.body import check_upload_size
from milscope_service.problems import invalid_input
from milscope_service.resources.jobs import check_options
from milscope_service.service import Service

FORM_SCHEMA = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "string", "format": "binary"},
        "model": {"type": "string", "examples": ["lymph-node"]},
        "mpp": {"type": "number", "description": "Micrometres per pixel. It wins over the file's own value."},
        "precision": {"type": "string", "enum": ["exact", "fast"], "default": "exact"},
        "detect_tissue": {
            "type": "boolean",
            "default": True,
            "description": "If false, every tile is analysed.",
        },
        "quality_checks": {
            "type": "boolean",
            "default": True,
            "description": "If false, tiles are not checked for focus or ink.",
        },
        "priority": {"type": "integer", "default": 0, "description": "Higher runs first."},
        "outline": {
            "type": "string",
            "format": "binary",
            "description": "GeoJSON of regions to include or exclude.",
        },
    },
}
_MAX_HEADER_BYTES = 2**17  # room for any file name
_HOW = "Send one slide as multipart/form-data, in a part named file: curl -F file=@slide.svs"


class SlideForm:
    """The options may come before or after the file."""

    def __init__(self, service: Service, content_type: str, file: BinaryIO) -> None:
        self.name: str | None = None
        self.digest = hashlib.sha256()
        self._service = service
        self._file = file
        self._fields: dict[str, bytearray] = {}
        self._field: bytearray | None = None  # None within the file
        self._header_name, self._header_value = bytearray(), bytearray()
        self._disposition = b""
        self._is_complete = False
        try:
            media_type, parameters = parse_options_header(content_type)
            if media_type.lower() != b"multipart/form-data" or not parameters.get(b"boundary"):
                raise _refusal("The body is not a form")
            self._parser = MultipartParser(
                parameters[b"boundary"],
                {
                    "on_header_field": lambda data, start, end: self._header_name.extend(data[start:end]),
                    "on_header_value": lambda data, start, end: self._header_value.extend(data[start:end]),
                    "on_header_end": self._end_header,
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._take,
                    "on_end": self._end,
                },
                max_header_size=_MAX_HEADER_BYTES,
            )
        except ValueError as error:
            raise _refusal("The form's boundary is malformed") from error

    def write(self, block: bytes) -> None:
        require_room(self._service.settings, len(block))
        try:
            self._parser.write(block)
        except ValueError as error:
            raise _refusal("The form is malformed") from error

    def finish(self) -> tuple[str, JobOptions]:
        """The file's name, and the checked options."""
        if not self._is_complete:
            raise _refusal("The form ends too early")
        if self.name is None:
            raise _refusal("The form holds no file")
        return self.name, check_options(self._service, self._options())

    def _options(self) -> JobOptions:
        return parse_options({name: bytes(value) for name, value in self._fields.items()})

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def _begin_part(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        part = parameters.get(b"name", b"").decode(errors="replace")
        if part in self._fields or (part == "file" and self.name is not None):
            raise _refusal(f"The form has two parts named {part}")
        if part in JobOptions.model_fields:
            self._field = self._fields[part] = bytearray()
        elif part != "file":
            raise _refusal(f"{part[:50]!r} is none of file, {', '.join(JobOptions.model_fields)}")
        elif b"filename" not in parameters:
            raise _refusal("The part named file is text, not a file")
        else:
            self._field = None
            self.name = parameters[b"filename"].decode(errors="replace")
            if (options := self._options()).model:  # spare the user gigabytes of waiting
                check_options(self._service, options)

    def _take(self, data: bytes, start: int, end: int) -> None:
        piece = memoryview(data)[start:end]
        if self._field is None:
            check_upload_size(self._service.settings, self._file.tell() + len(piece))
            self._file.write(piece)
            self.digest.update(piece)
        else:
            self._field.extend(piece)
            if len(self._field) > MAX_OUTLINE_BYTES:
                raise MilscopeError(
                    ErrorCode.TOO_LARGE, f"An option may be at most {MAX_OUTLINE_BYTES:,} bytes."
                )

    def _end(self) -> None:
        self._is_complete = True


def _refusal(reason: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, f"{reason}. {_HOW}")


def parse_options(fields: Mapping[str, bytes]) -> JobOptions:
    """Read a job's options as a form or a tus header carries them: all as text."""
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
