"""Sums and neighbourhoods on the last two axes of an array. scipy has them, but is slow to import."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pool(combine: np.ufunc, values: NDArray[Any], side: int) -> NDArray[Any]:
    """Combine each block of `side` x `side` values into one."""
    rows = reduce(combine, (values[..., start::side, :] for start in range(side)))
    return reduce(combine, (rows[..., start::side] for start in range(side)))


def around(combine: np.ufunc, values: NDArray[Any], reach: int = 1) -> NDArray[Any]:
    """Combine each value with those up to `reach` away. Beyond the edge are zeros."""
    height, width = values.shape
    padded = np.pad(values, reach)
    rows = reduce(combine, (padded[start : start + height] for start in range(2 * reach + 1)))
    return reduce(combine, (rows[:, start : start + width] for start in range(2 * reach + 1)))


def spread(values: NDArray[Any], side: int) -> NDArray[Any]:
    """Repeat each value over a block of `side` x `side`."""
    return values.repeat(side, axis=-1).repeat(side, axis=-2)
