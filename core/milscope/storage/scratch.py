"""Temporary folders in the data folder. Those that a crash leaves behind are removed later."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from milscope.storage.atomic import PARTIAL_PREFIX, naming_a_full_disk
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked

_SECONDS_TO_TAKE_LOCK = 5


@contextmanager
def scratch_folder(folder: DataFolder) -> Iterator[Path]:
    """Yield an empty folder to fill, and perhaps to publish."""
    holder = folder.scratch / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}"
    try:
        with naming_a_full_disk():
            (holder / "work").mkdir(parents=True)
            with locked(holder / "lock"):
                yield holder / "work"
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def remove_abandoned_scratch(folder: DataFolder) -> None:
    for holder in folder.scratch.glob(f"{PARTIAL_PREFIX}*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if time.time() - holder.stat().st_mtime > _SECONDS_TO_TAKE_LOCK:
                with locked(holder / "lock", wait=False):
                    shutil.rmtree(holder)


def remove_stale_partial_files(folder: DataFolder, idle_seconds: float) -> None:
    """Delete the partial feature files that processes killed inside `atomic_file` have left behind."""
    for partial in folder.features("").glob(f"*/{PARTIAL_PREFIX}*"):
        with suppress(FileNotFoundError):
            if time.time() - partial.stat().st_mtime > idle_seconds:
                partial.unlink()
