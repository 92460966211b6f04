"""Where things lie in the data folder."""

import hashlib
import os
from importlib import metadata
from pathlib import Path

from pydantic import ValidationError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema
from milscope.schemas.features import EncoderSpec
from milscope.storage.atomic import atomic_file

FOLDER_FORMAT_VERSION = 2
_PRIVATE = 0o700


def compiled_mark(encoder: EncoderSpec) -> str:
    """Name the empty file that says, in a compiled encoder's folder, that this release has used it so."""
    used = (
        encoder.model_dump_json(exclude={"weights_sha256"}),
        metadata.version("milscope"),
        metadata.version("openvino"),
    )
    return f"used-{hashlib.sha256(repr(used).encode()).hexdigest()[:32]}"


class _Marker(Schema):
    format_version: int


class DataFolder:
    """Opening one creates it if need be, and refuses one from a newer release before touching it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.models = root / "models"
        self.compiled_encoders = root / "compiled"
        self.catalog = root / "catalog"  # SQLite files, locks and the audit log
        self.uploads = root / "uploads"
        self.scratch = root / "scratch"
        self._marker = root / "milscope.json"
        try:
            self._create(self._checked_version())
        except OSError as error:
            raise MilscopeError(
                ErrorCode.UNAVAILABLE,
                f"The data folder {root} cannot be used ({error.strerror}). "
                "Set MILSCOPE_DATA_DIR to a folder that you can write to.",
            ) from error

    def features(self, content_sha256: str) -> Path:
        """All that was ever embedded from one slide's content."""
        return self.root / "features" / content_sha256

    def pixels(self, content_sha256: str) -> Path:
        """The uploaded files of every slide with this content."""
        return self.root / "slides" / content_sha256

    def cohort(self, cohort_id: str) -> Path:
        """A cohort's tables, as they were uploaded."""
        return self.root / "cohorts" / cohort_id

    def results(self, owner_id: str) -> Path:
        """The owner is a slide, or a job that is about no slide. That job's parts write there too."""
        return self.root / "results" / owner_id

    def result(self, owner_id: str, job_id: str, attempt: int) -> Path:
        """Each attempt has its own, so a worker that has lost its lease overwrites nothing."""
        return self.results(owner_id) / f"{job_id}-{attempt}"

    def _checked_version(self) -> int | None:
        if not self._marker.exists():
            return None
        try:
            version = _Marker.model_validate_json(self._marker.read_bytes()).format_version
        except ValidationError as error:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT, f"{self._marker} is damaged. Restore it from a backup."
            ) from error
        if version > FOLDER_FORMAT_VERSION:
            raise MilscopeError(
                ErrorCode.NEWER_FORMAT,
                f"The data folder {self.root} was written by a newer milscope (format {version}; this "
                f"release reads up to {FOLDER_FORMAT_VERSION}). Upgrade milscope. Nothing was changed.",
            )
        return version

    def _create(self, version: int | None) -> None:
        self.root.mkdir(mode=_PRIVATE, parents=True, exist_ok=True)
        is_new = version is None
        # A folder that holds other things too keeps its mode; milscope's parts of it are still private.
        if is_new and self.root.stat().st_uid == os.getuid() and not any(self.root.iterdir()):
            self.root.chmod(_PRIVATE)
        for name in ("catalog", "compiled", "features", "models", "results", "scratch", "slides", "uploads"):
            (self.root / name).mkdir(mode=_PRIVATE, exist_ok=True)
        # An older release would misread what this one is about to write, and refuses a higher version.
        if is_new or (version != FOLDER_FORMAT_VERSION and os.access(self.root, os.W_OK)):
            with atomic_file(self._marker) as partial:
                partial.write_text(_Marker(format_version=FOLDER_FORMAT_VERSION).model_dump_json())
