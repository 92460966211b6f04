"""The one error that milscope raises on purpose, its codes, and that error for a missing optional library."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from milscope.schemas.base import Notice


class ErrorCode(StrEnum):
    UNSUPPORTED_SLIDE = "unsupported_slide"
    CORRUPT_SLIDE = "corrupt_slide"
    MPP_UNKNOWN = "mpp_unknown"
    RESOLUTION_TOO_LOW = "resolution_too_low"
    NO_TISSUE = "no_tissue"
    TOO_LARGE = "too_large"
    UNKNOWN_MODEL = "unknown_model"
    INVALID_MODEL = "invalid_model"
    ENCODER_UNAVAILABLE = "encoder_unavailable"
    FEATURES_MISMATCH = "features_mismatch"
    INVALID_INPUT = "invalid_input"
    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    DISK_FULL = "disk_full"
    OUT_OF_MEMORY = "out_of_memory"
    WORKER_CRASHED = "worker_crashed"
    NEWER_FORMAT = "newer_format"
    UNAVAILABLE = "unavailable"
    INTERNAL_ERROR = "internal_error"


class MilscopeError(Exception):
    """A problem that stops the work, and that a user can act on: a `Notice`, raised.

    Where a table is refused, `problems` lists all that is wrong with it, each with its row.
    """

    def __init__(self, code: ErrorCode, message: str, problems: "Sequence[Notice]" = ()) -> None:
        super().__init__(code, message)  # both, so that the error survives pickling between processes
        self.code = code
        self.message = message
        self.problems = list(problems)

    @property
    def notice(self) -> "Notice":
        """This error in the form that is stored and served."""
        from milscope.schemas.base import Notice  # here, since the command's help needs no pydantic

        return Notice(code=self.code, message=self.message)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@contextmanager
def optional_import(package: str, purpose: str, code: ErrorCode) -> Iterator[None]:
    """Wrap the import of an optional library. If it is missing, the error gives its install command.

    `package` is its name on PyPI, and `purpose` starts a sentence, as in "Reading CZI files".
    """
    try:
        yield
    except ModuleNotFoundError as error:
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        raise MilscopeError(
            code, f"{purpose} needs the {package} library, which is not installed. Install it with: {command}"
        ) from error
