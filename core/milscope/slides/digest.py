"""A slide's digest, tied to the files that it was read from."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.content import content_sha256, slide_files


class SlideDigest(str):
    """A slide's SHA-256 that remembers the state of its files, and so can tell whether it still holds.

    It serves wherever the plain text does. Given to the embedder, it saves reading the slide a second time.
    """

    __slots__ = ("_state", "files")
    files: list[Path]
    _state: str

    @classmethod
    def read(cls, path: Path) -> Self:
        files = slide_files(path)
        state = state_on_disk(files)
        digest = cls(content_sha256(path))
        digest.files, digest._state = files, state
        digest.check_unchanged(path)
        return digest

    @classmethod
    def trusted(cls, sha256: str, path: Path) -> Self:
        """Take the digest's word without reading the slide. Only for files that milscope alone writes."""
        digest = cls(sha256)
        digest.files = slide_files(path)
        digest._state = state_on_disk(digest.files)
        return digest

    @classmethod
    def confirmed(cls, path: Path, expected: str | None) -> Self:
        """Return the slide's digest as of now. Raises if it is no longer the expected one."""
        if isinstance(expected, cls) and expected.is_unchanged(path):
            return expected
        digest = cls.read(path)
        if expected not in (None, digest):
            raise _changed()
        return digest

    def is_unchanged(self, path: Path | None = None) -> bool:
        """Whether no file was written, replaced or removed. With `path`, also whether it leads to them."""
        try:
            leads_to_them = path is None or slide_files(path) == self.files
            return leads_to_them and state_on_disk(self.files) == self._state
        except (OSError, MilscopeError):
            return False

    def check_unchanged(self, path: Path | None = None) -> None:
        if not self.is_unchanged(path):
            raise _changed()

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise if the slide has changed when the block ends. That explains any other error in it, too."""
        try:
            yield
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()


def _changed() -> MilscopeError:
    return MilscopeError(
        ErrorCode.CONFLICT, "The slide's file changed while it was in use. Try again once it is whole."
    )


def state_on_disk(files: Iterable[Path]) -> str:
    """Changes whenever one of the files is written or replaced."""
    states = [
        (each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(Path.stat, files)
    ]
    return hashlib.sha256(repr(states).encode()).hexdigest()
