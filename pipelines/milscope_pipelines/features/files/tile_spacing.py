"""The spacing of tiles whose file does not record it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Step(NamedTuple):
    length: float
    pairs: int  # of neighbours that lie so far apart

    @property
    def is_certain(self) -> bool:
        """A few scattered tiles may all lie several steps apart."""
        return self.pairs >= 8


def commonest_step(corners: NDArray[Any]) -> Step | None:
    """The commonest distance to the next tile of a row or column, which several lattices share."""
    gaps = []
    for along, across in (corners.T, corners.T[::-1]):
        order = np.lexsort((along, across))
        gaps.append(np.diff(along[order])[np.diff(across[order]) == 0])
    all_gaps = np.concatenate(gaps)
    lengths, counts = np.unique(all_gaps[all_gaps > 0], return_counts=True)
    return Step(float(lengths[counts.argmax()]), int(counts.max())) if len(lengths) else None
