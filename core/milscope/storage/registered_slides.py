"""Slides that stay where they are, on the server's disk or in a bucket. milscope only ever reads them."""

import os
from collections.abc import Iterable
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema
from milscope.settings import Settings
from milscope.storage import buckets

_SOURCE_FILE = "source.json"


class AnalysedFile(Schema):
    """What a registered slide was when it was analysed. It lies in the result's folder."""

    sha256: str
    writes: list[tuple[int, int]]

    def save(self, result_folder: Path) -> None:
        (result_folder / _SOURCE_FILE).write_text(self.model_dump_json(), encoding="utf-8")


def registered_path(settings: Settings, path: str) -> Path:
    """Return where `path` really leads: for an S3 address, to its copy.

    Ask at every use, since links and the operator's lists can change.
    """
    if buckets.is_address(path):
        if not buckets.has_copy(settings, path):
            raise MilscopeError(
                ErrorCode.NOT_FOUND,
                "The slide has not been copied from its bucket. Wait for its analysis, or analyse it again.",
            )
        return buckets.copy_path(settings, path)
    real = Path(os.path.realpath(path)) if "\0" not in path and Path(path).is_absolute() else None
    if real is None or not any(real.is_relative_to(folder.resolve()) for folder in settings.slide_folders):
        raise MilscopeError(
            ErrorCode.FORBIDDEN,
            "Slides are registered by absolute path, and only from the folders that the operator lists in "
            "MILSCOPE_SLIDE_FOLDERS. Upload this one, or have its folder listed.",
        )
    if not os.access(real, os.R_OK) or not (real.is_file() or real.is_dir()):
        raise MilscopeError(
            ErrorCode.NOT_FOUND,
            "The server can read no slide at the registered path. Check that it is there.",
        )
    return real


def last_writes(files: Iterable[Path]) -> list[tuple[int, int]]:
    """Each file's size and time. Unlike `state_on_disk`, they outlast new permissions and a move."""
    return [(state.st_size, state.st_mtime_ns) for state in map(Path.stat, files)]


def is_as_analysed(result_folder: Path, files: Iterable[Path]) -> bool:
    """Whether the files hold what this result was made from. A later analysis may show that they do."""
    sources = {
        path.parent: AnalysedFile.model_validate_json(path.read_bytes())
        for path in result_folder.parent.glob(f"*/{_SOURCE_FILE}")
    }
    own = sources.get(result_folder)
    return own is not None and AnalysedFile(sha256=own.sha256, writes=last_writes(files)) in sources.values()
