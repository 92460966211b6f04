"""Finds a full or read-only disk before long work, and not after it."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings

TRIAL_BYTES = 8_000_000
_RESERVE_BYTES = 250_000_000


def require_space(folder: Path, size_bytes: int, what: str, advice: str) -> None:
    """Raise unless the folder, which need not exist yet, can take this much more than a trial file."""
    try:
        existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        # A quota does not show in the free space, so a file is really written.
        with tempfile.TemporaryFile(dir=existing) as trial:
            trial.write(os.urandom(TRIAL_BYTES))
            trial.flush()
            os.fsync(trial.fileno())
            if shutil.disk_usage(existing).free < size_bytes:
                raise OSError(errno.ENOSPC, f"it needs {(size_bytes + TRIAL_BYTES) / 1e6:,.0f} MB")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message = f"{what} does not fit in {folder} ({error.strerror}). Free some space."
            raise MilscopeError(ErrorCode.DISK_FULL, message) from error
        message = f"{what} cannot go in {folder} ({error.strerror}). {advice}"
        raise MilscopeError(ErrorCode.INVALID_INPUT, message) from error


def require_room(settings: Settings, size_bytes: int) -> None:
    """Raise unless the disk has this much room plus a reserve, which the catalog needs even for deleting."""
    disk = shutil.disk_usage(settings.data_dir)
    needed_bytes = size_bytes + min(_RESERVE_BYTES, disk.total // 20)
    if disk.free < needed_bytes:
        raise MilscopeError(
            ErrorCode.DISK_FULL,
            f"The data folder's disk is too full: it has {disk.free / 1e6:,.0f} MB free and needs "
            f"{needed_bytes / 1e6:,.0f} MB. Delete slides or free some space, then try again.",
        )
