"""Slides that stay where they are on the server's disk. milscope only ever reads them."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings


def registered_path(settings: Settings, path: str) -> Path:
    """Where `path` really leads. Asked at every use, since links and the list of folders can change."""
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


def state_on_disk(files: Iterable[Path]) -> str:
    """Changes whenever one of the files is written or replaced."""
    states = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in map(Path.stat, files)]
    return hashlib.sha256(repr(states).encode()).hexdigest()
