"""Finds feature files, and the slides that each holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.digest import state_on_disk

if TYPE_CHECKING:
    import h5py

HDF5_SUFFIXES = (".h5", ".hdf5")
TORCH_SUFFIXES = (".pt", ".pth")
FEATURE_SUFFIXES = (*HDF5_SUFFIXES, *TORCH_SUFFIXES, ".npz", ".npy")  # the first are the most informative
# CLAM, TRIDENT and torchmil keep other arrays in these, under the same names as the features.
_OTHER_ARRAYS_FOLDERS = ("patches", "coords", "labels", "patch_labels")
_CLAM_FOLDERS = ("h5_files", "pt_files")


@dataclass(frozen=True)
class FeatureSource:
    """One slide's features: a whole file, or one group of an ACMIL file, as it was when it was found."""

    path: Path
    group: str | None = None
    version: str | None = field(default=None, repr=False)  # by default, the file as it is now

    def __post_init__(self) -> None:
        object.__setattr__(self, "version", self.version or _version(self.path))

    @property
    def name(self) -> str:
        return self.group or self.path.stem

    def as_path(self) -> Path:
        """For naming results: a group counts as a file within its file."""
        return self.path / f"{self.group}{self.path.suffix}" if self.group else self.path

    def check_unchanged(self) -> None:
        """Refuse a file that has been written to, since its digest would be that of other features."""
        if _version(self.path) != self.version:
            raise MilscopeError(
                ErrorCode.CONFLICT,
                f"{self.path.name} changed while it was in use. Run this again once nothing writes to it.",
            )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        self.check_unchanged()
        try:
            yield
        finally:
            self.check_unchanged()  # a change also explains a failure to read

    @contextmanager
    def open_hdf5(self) -> Iterator["h5py.Group"]:
        import h5py  # slow to import, and slides do not need it

        try:
            # Archives are often read-only network shares, on which HDF5's locks fail.
            with self.unchanged(), h5py.File(self.path, "r", locking=False) as file:
                yield file[self.group or "/"]
        except OSError as error:
            raise invalid_file(self.path, f"It cannot be read as HDF5 ({error}). Copy it again.") from error


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in FEATURE_SUFFIXES


def find_feature_files(folder: Path) -> list[Path]:
    """The feature files in a folder and below it. A slide saved in two formats counts once."""
    found = [path for path in folder.rglob("[!.]*") if is_feature_file(path) and _may_hold_features(path)]
    by_slide: dict[tuple[Path, str], Path] = {}
    for path in sorted(found, key=lambda path: FEATURE_SUFFIXES.index(path.suffix.lower())):
        home = path.parent.parent if path.parent.name in _CLAM_FOLDERS else path.parent
        by_slide.setdefault((home, path.stem), path)
    return sorted(by_slide.values())


def sources_in(path: Path) -> list[FeatureSource]:
    whole_file = FeatureSource(path)
    if path.suffix.lower() not in HDF5_SUFFIXES:
        return [whole_file]
    import h5py

    with whole_file.open_hdf5() as root:
        groups = [
            name for name, member in root.items() if isinstance(member, h5py.Group) and "feat" in member
        ]
    return [FeatureSource(path, group) for group in groups] or [whole_file]


def invalid_file(path: Path, reason: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, f"{path.name} is not a usable feature file. {reason}")


def _may_hold_features(path: Path) -> bool:
    is_in_result = path.name == "tiles.npz" and path.with_name("result.json").exists()
    return path.parent.name not in _OTHER_ARRAYS_FOLDERS and not is_in_result


def _version(path: Path) -> str | None:
    try:
        return state_on_disk([path])
    except OSError:
        return None
