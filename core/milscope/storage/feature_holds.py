"""Keeps stored features from being erased while a process still reads them.

A hold is a list of digests in a scratch folder, so it ends with its process however that ends.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked
from milscope.storage.scratch import scratch_folder

_HOLD_FILE = "held-features.txt"
_LOCK_FILE = "features.lock"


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
