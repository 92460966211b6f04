"""How many cores this process may keep busy."""

import hashlib
import itertools
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import psutil
from filelock import BaseFileLock, FileLock, Timeout

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class CoreShare:
    """Divides a machine's cores among the processes that are embedding on it right now.

    Each holds a lock file while it works. The system frees the lock of one that dies.
    """

    def __init__(self, data_root: Path, threads: int | None) -> None:
        # joblib heeds both the affinity mask and a container's quota.
        self.allowed: int = threads or joblib.cpu_count()
        self._machine_cores: int = psutil.cpu_count() or self.allowed
        self._is_fixed = threads is not None
        # Containers on one machine have different host names and the same boot id.
        machine = _BOOT_ID.read_bytes() if _BOOT_ID.exists() else platform.node().encode()
        self._folder = data_root / "busy" / hashlib.sha256(machine).hexdigest()[:16]

    @contextmanager
    def working(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        lock = next(filter(None, (_try_lock(self._folder / f"{slot}.lock") for slot in itertools.count())))
        try:
            yield
        finally:
            lock.release()

    def threads(self) -> int:
        if self._is_fixed:
            return self.allowed
        busy = sum(_is_held(path) for path in self._folder.glob("*.lock"))
        return min(self.allowed, max(1, self._machine_cores // max(1, busy)))


def _try_lock(path: Path) -> BaseFileLock | None:
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _is_held(path: Path) -> bool:
    if lock := _try_lock(path):
        lock.release()
    return lock is None
