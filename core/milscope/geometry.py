"""Where things lie on a slide. Positions are level-0 pixels, as OpenSlide counts them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Rect:
    """A rectangle of level-0 pixels."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Tiles:
    """Tiles of one footprint. Its width and height differ only where pixels are not square.

    milscope's own tiles lie on one lattice, in reading order; those of other tools' feature
    files may overlap or lie on several.
    """

    corners_px: NDArray[np.int64]  # (tiles, 2): x and y of each top-left corner
    width_px: int
    height_px: int

    def __len__(self) -> int:
        return len(self.corners_px)

    def __getitem__(self, chosen: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return replace(self, corners_px=self.corners_px[chosen])
