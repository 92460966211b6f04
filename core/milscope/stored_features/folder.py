"""The folder of all that was computed from one slide's content, and the one way to write into it."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from milscope.schemas.projects import DEFAULT_PROJECT
from milscope.storage.atomic import atomic_file


@dataclass(frozen=True)
class SlideFolder:
    """Its files never change. Each is named `<key>.<checksum><suffix>`, so any damage shows."""

    path: Path
    decoding_revision: int
    check_unchanged: Callable[[], None]  # raises if the slide is no longer what the folder is named for
    # Projects do not share features, or a quick analysis would tell that another project has the slide.
    project: str = DEFAULT_PROJECT

    def key(self, *recipe: object) -> str:
        """Name a thing by all that decides it."""
        owner = () if self.project == DEFAULT_PROJECT else (self.project,)
        return _short_sha256(repr((*recipe, self.decoding_revision, *owner)).encode())

    def add(self, key: str, suffix: str, data: bytes | memoryview) -> Path:
        """Store something that has been computed, unless the slide has changed by now."""
        self.check_unchanged()
        path = self.path / f"{key}.{_short_sha256(data)}{suffix}"
        self.path.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as partial:
            partial.write_bytes(data)
        return path

    def sound_files(self, key: str, known: Collection[Path] = ()) -> Iterator[Path]:
        return sound_files(self.path, key, known)


def files_of(folder: Path, key: str) -> list[Path]:
    """The files of this key, unchecked."""
    return sorted(folder.glob(f"{key}.*"))


def sound_files(folder: Path, key: str, known: Collection[Path] = ()) -> Iterator[Path]:
    """Yield the files of this key that are not `known` yet, and remove those that are damaged."""
    for path in files_of(folder, key):
        if path not in known:
            with suppress(FileNotFoundError):  # another process found it damaged first
                if path.name.split(".")[1] == _short_sha256(path.read_bytes()):
                    yield path
                else:
                    path.unlink()


def _short_sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
