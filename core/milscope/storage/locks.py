"""File locks between threads and processes. The system frees a lock when its process dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[None]:
    """Hold the lock file `path`, which is created if need be. Its folder must exist.

    Holders of a `shared` lock exclude only those who want it alone. Without `wait`, this raises
    BlockingIOError where it would have to wait. It is not re-entrant: a thread that asks twice waits forever.
    """
    with path.open("a+") as file:  # NFS gives a shared lock only on a file that is open for reading
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
