"""Temporary folders in the data folder, and holds on features. What a crash leaves is removed later."""

import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from milscope.storage.atomic import PARTIAL_PREFIX, naming_a_full_disk
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked

_SECONDS_TO_TAKE_LOCK = 5
_HOLD_FILE = "held-features.txt"
_LOCK_FILE = "features.lock"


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


# A hold is a list of digests in a scratch folder, so it ends with its process however that ends.


@contextmanager
def holding_features(folder: DataFolder, digests: Iterable[str]) -> Iterator[None]:
    """Put off the erasing of these slides' features until the block ends."""
    with scratch_folder(folder) as scratch:
        with locked(folder.catalog / _LOCK_FILE, shared=True):
            (scratch / _HOLD_FILE).write_text("\n".join(digests), encoding="utf-8")
        yield


@contextmanager
def held_features(folder: DataFolder) -> Iterator[set[str]]:
    """Yield the digests that are held. No hold can begin until the block ends."""
    with locked(folder.catalog / _LOCK_FILE):
        held: set[str] = set()
        for path in folder.scratch.glob(f"*/*/{_HOLD_FILE}"):
            with suppress(FileNotFoundError):
                held.update(path.read_text(encoding="utf-8").split())
        yield held
