"""Files and folders that appear whole or not at all: write, fsync, rename."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError

PARTIAL_PREFIX = ".partial-"
_PARALLEL_SYNCS = 16


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise MilscopeError(
            ErrorCode.DISK_FULL, "The disk is full. Free some space and try again."
        ) from error


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` if the block succeeds."""
    partial = _partial_beside(path)
    try:
        with naming_a_full_disk():
            yield partial
            publish(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` if the block succeeds. `path` must not exist."""
    partial = _partial_beside(path)
    try:
        with naming_a_full_disk():
            partial.mkdir()
            yield partial
            publish(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _partial_beside(path: Path) -> Path:
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")


def publish(partial: Path, path: Path) -> None:
    """Make a finished file or folder durable, and move it into place."""
    with ThreadPoolExecutor(_PARALLEL_SYNCS) as pool:  # an OME-Zarr slide has many thousands of files
        list(pool.map(_sync, partial.rglob("*")))
    _sync(partial)
    partial.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
