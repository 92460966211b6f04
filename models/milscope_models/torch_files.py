"""Reads what `torch.save` wrote, without running the code that a pickle can hold."""

from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch


class _Unread:
    """A harmless stand-in for a pickled object, such as training settings, that milscope does not need."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


_UNREAD_CLASSES = (
    "argparse.Namespace",
    "types.SimpleNamespace",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
    "pathlib._local.PosixPath",
    "pathlib._local.WindowsPath",
    "utils.utils.Struct",  # the ACMIL authors' settings
)
# NumPy's arrays and scalars of numbers or text. NumPy 2 renamed the module that rebuilds them.
_NUMPY_REBUILDERS: list[Any] = [np.zeros(0).__reduce__()[0], np.float64().__reduce__()[0]]
_ALLOWED: list[Any] = [
    *((_Unread, name) for name in _UNREAD_CLASSES),
    *(
        (rebuild, f"numpy.{core}.multiarray.{rebuild.__name__}")
        for rebuild in _NUMPY_REBUILDERS
        for core in ("core", "_core")
    ),
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"},
]
_allowing = Lock()  # torch keeps one list of allowed classes for all threads


def load_without_code(path: Path, *, mapped: bool = False) -> Any:
    """Load tensors, arrays and plain values. With `mapped`, tensors stay on disk until they are used."""
    with _allowing, torch.serialization.safe_globals(_ALLOWED):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
