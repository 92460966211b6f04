"""Blocks and neighbourhoods of a two-dimensional array. scipy has them, but is slow to import."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def pool(combine: np.ufunc, values: NDArray[Any], side: int, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Combine each block of `side` x `side` values into one."""
    rows = _combined(combine, [values[start::side] for start in range(side)], dtype)
    return _combined(combine, [rows[:, start::side] for start in range(side)], dtype)


def around(combine: np.ufunc, values: NDArray[Any], down: int = 1, across: int = 1) -> NDArray[Any]:
    """Combine each value with those up to so many rows and columns away. Beyond the edge are zeros."""
    height, width = values.shape
    padded = np.pad(values, ((down, down), (across, across)))
    rows = _combined(combine, [padded[start : start + height] for start in range(2 * down + 1)])
    return _combined(combine, [rows[:, start : start + width] for start in range(2 * across + 1)])


def _combined(combine: np.ufunc, parts: list[NDArray[Any]], dtype: DTypeLike | None = None) -> NDArray[Any]:
    whole = np.array(parts[0], dtype)
    for part in parts[1:]:
        combine(whole, part, out=whole)
    return whole
