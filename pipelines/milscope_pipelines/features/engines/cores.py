"""How many cores this process may keep busy."""

import hashlib
import itertools
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import joblib
import psutil

from milscope.storage.locks import locked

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
        with ExitStack() as stack:
            for slot in itertools.count():
                with suppress(BlockingIOError):
                    stack.enter_context(locked(self._folder / f"{slot}.lock", wait=False))
                    break
            yield

    def threads(self) -> int:
        if self._is_fixed:
            return self.allowed
        busy = sum(_is_held(path) for path in self._folder.glob("*.lock"))
        return min(self.allowed, max(1, self._machine_cores // max(1, busy)))


def _is_held(path: Path) -> bool:
    with suppress(BlockingIOError), locked(path, wait=False, shared=True):
        return False
    return True
