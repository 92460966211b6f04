"""The arrays in a feature file, whether HDF5, torch's or NumPy's. No pickled code is run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

from milscope.cohorts.feature_sources import HDF5_SUFFIXES, TORCH_SUFFIXES, FeatureSource, invalid_file
from milscope_models.torch_files import load_without_code

_ZIP_SIGNATURE = b"PK\x03\x04"


class Matrix:
    """An array in a file, without its spare dimensions of 1, as in (1, tiles, features)."""

    def __init__(self, stored: h5py.Dataset | NDArray[Any] | torch.Tensor) -> None:
        self._stored: Any = stored.detach() if isinstance(stored, torch.Tensor) else stored
        sizes = tuple(stored.shape or ())
        self._axes = list(range(len(sizes)))
        while len(self._axes) > 2 and (spare := [axis for axis in self._axes if sizes[axis] == 1]):
            self._axes.remove(spare[-1])
        self.shape = tuple(sizes[axis] for axis in self._axes)
        self.type_name = str(stored.dtype).removeprefix("torch.")
        self.is_float = (
            stored.is_floating_point() if isinstance(stored, torch.Tensor) else stored.dtype.kind == "f"
        )
        self.is_numeric = isinstance(stored, torch.Tensor) or stored.dtype.kind in "iuf"

    def rows(self, span: slice = slice(None)) -> NDArray[np.float32]:
        """A copy of some rows of a two-dimensional array."""
        part = self._part(span)
        if not isinstance(part, torch.Tensor):
            if part.dtype != np.float16:
                is_read_already = isinstance(self._stored, h5py.Dataset)
                return np.array(part, np.float32, order="C", copy=None if is_read_already else True)
            part = torch.from_numpy(np.array(part))  # torch widens half precision much faster
        widened: NDArray[np.float32] = part.to(torch.float32, copy=True).contiguous().numpy()
        return widened

    def as_float64(self) -> NDArray[np.float64]:
        part = self._part(slice(None))
        return np.array(part.double().numpy() if isinstance(part, torch.Tensor) else part, np.float64)

    def _part(self, span: slice) -> Any:
        index: list[int | slice] = [0] * self._stored.ndim
        index[self._axes[0]], index[self._axes[1]] = span, slice(None)
        return self._stored[tuple(index)]


def matrix_in(members: Mapping[str, Any], name: str) -> Matrix | None:
    member = members.get(name)
    return Matrix(member) if isinstance(member, h5py.Dataset | np.ndarray | torch.Tensor) else None


@contextmanager
def open_members(source: FeatureSource) -> Iterator[Mapping[str, Any]]:
    """What the file holds, by name. A file of one bare array holds it as "features"."""
    suffix = source.path.suffix.lower()
    if suffix in HDF5_SUFFIXES:
        with source.open_hdf5() as group:
            yield group
        return
    with source.unchanged(), _naming_the_fault(source.path):
        if suffix == ".npz":
            with np.load(source.path) as members:
                yield members
        else:
            held = _load_torch(source.path) if suffix in TORCH_SUFFIXES else np.load(source.path, "r")
            yield held if isinstance(held, Mapping) else _named(held)


def describe_member(member: object) -> str:
    if (shape := getattr(member, "shape", None)) is not None:
        return f"an array of shape {tuple(shape)}"
    if isinstance(member, list | tuple) and member:
        return (
            f"a {type(member).__name__} of {len(member)}, of which the first is {describe_member(member[0])}"
        )
    return "a group" if isinstance(member, Mapping) else f"a value of the type {type(member).__name__}"


def _named(held: Any) -> dict[str, Any]:
    """Name what a file holds without names: features, a list of tiles or batches, or features and coords."""
    if not isinstance(held, list | tuple) or not all(map(_is_numbers, held)):
        return {"features": held}
    parts = [torch.as_tensor(part) for part in held]
    if len({part.shape[-1:] for part in parts}) == 1 and all(part.ndim in (1, 2) for part in parts):
        return {"features": torch.vstack(parts)}
    if len(parts) == 2 and any(part.shape[-1:] == (2,) for part in parts):
        return dict(zip(("coords", "features"), sorted(parts, key=torch.numel), strict=True))
    return {"features": held}


def _is_numbers(member: object) -> bool:
    return isinstance(member, torch.Tensor) or (isinstance(member, np.ndarray) and member.dtype.kind in "if")


def _load_torch(path: Path) -> Any:
    with path.open("rb") as file:
        is_zip = file.read(4) == _ZIP_SIGNATURE  # files from before torch 1.6 cannot be mapped
    return load_without_code(path, mapped=is_zip)


@contextmanager
def _naming_the_fault(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise invalid_file(path, f"It cannot be read ({error.strerror}). Copy it again.") from error
    except (BadZipFile, EOFError, LookupError, RuntimeError, UnpicklingError, ValueError) as error:
        raise invalid_file(
            path,
            "It is cut short, or holds Python objects, whose loading could run code. Copy it again, or "
            "save the features alone, as a tensor or an array of numbers.",
        ) from error
