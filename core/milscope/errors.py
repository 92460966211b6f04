"""The one error that milscope raises on purpose, and its codes."""

from enum import StrEnum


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
    """A failure that a user can act on. The message names the cause and says what to do.

    It names an option as Python and the API do, in backticks: `tile_um`. The command line
    shows that as a flag.
    """

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)  # both, so that the error survives pickling between processes
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
