"""Which slides a feature file holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py

from milscope.errors import ErrorCode, MilscopeError

HDF5_SUFFIXES = (".h5", ".hdf5")


@dataclass(frozen=True)
class FeatureSource:
    """One slide's features: a whole file, or one group of an ACMIL file."""

    path: Path
    group: str | None = None

    @property
    def name(self) -> str:
        return self.group or self.path.stem

    def as_path(self) -> Path:
        """For naming results: a group counts as a file within its file."""
        return self.path / f"{self.group}{self.path.suffix}" if self.group else self.path

    @contextmanager
    def open(self) -> Iterator[h5py.Group]:
        if self.path.suffix.lower() == ".pt":
            raise invalid_file(
                self.path, "A .pt file has no coordinates. Use the .h5 file (CLAM: h5_files/)."
            )
        try:
            # Archives are often read-only network shares, on which HDF5's locks fail.
            with h5py.File(self.path, "r", locking=False) as file:
                yield file[self.group or "/"]
        except OSError as error:
            raise invalid_file(self.path, f"It cannot be read as HDF5 ({error}). Copy it again.") from error


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in (*HDF5_SUFFIXES, ".pt")


def find_feature_files(folder: Path) -> list[Path]:
    """In a folder and below it, but for the files of coordinates that CLAM and TRIDENT keep in `patches`."""
    found = [path for path in folder.rglob("[!.]*") if path.suffix.lower() in HDF5_SUFFIXES]
    return sorted(path for path in found if path.parent.name != "patches")


def sources_in(path: Path) -> list[FeatureSource]:
    whole_file = FeatureSource(path)
    with whole_file.open() as root:
        groups = [
            name for name, member in root.items() if isinstance(member, h5py.Group) and "feat" in member
        ]
    return [FeatureSource(path, group) for group in groups] or [whole_file]


def invalid_file(path: Path, reason: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, f"{path.name} is not a usable feature file. {reason}")
