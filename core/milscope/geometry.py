"""Where things lie on a slide. Positions are level-0 pixels, as OpenSlide counts them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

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

    @classmethod
    def without_positions(cls, count: int) -> Self:
        """The tiles of a bag that came with no coordinates. They have no footprint, and cannot be drawn."""
        return cls(np.zeros((count, 2), np.int64), 0, 0)

    @property
    def has_positions(self) -> bool:
        return self.width_px > 0

    def __len__(self) -> int:
        return len(self.corners_px)

    def __getitem__(self, chosen: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return replace(self, corners_px=self.corners_px[chosen])


@dataclass(frozen=True)
class Lattice:
    """The tiles that cover a slide's bounds, from their origin. The last column and row may overhang."""

    bounds: Rect
    width_px: int
    height_px: int

    @property
    def columns(self) -> int:
        return math.ceil(self.bounds.width / self.width_px)

    @property
    def rows(self) -> int:
        return math.ceil(self.bounds.height / self.height_px)

    def whole_tiles(self) -> Self:
        """The lattice without the tiles that overhang."""
        bounds = self.bounds
        width, height = bounds.width % self.width_px, bounds.height % self.height_px
        return replace(
            self, bounds=replace(bounds, width=bounds.width - width, height=bounds.height - height)
        )

    def box(self, left: float, top: float, right: float, bottom: float) -> tuple[float, float, float, float]:
        """Convert a box from units of tiles to level-0 pixels."""
        x, y, width, height = self.bounds.x, self.bounds.y, self.width_px, self.height_px
        return x + left * width, y + top * height, x + right * width, y + bottom * height

    def touching(self, left: float, top: float, right: float, bottom: float) -> tuple[slice, slice]:
        """The rows and columns of the tiles that overlap a box of level-0 pixels."""

        def span(start: float, end: float, step: int) -> slice:
            return slice(max(0, math.floor(start / step)), max(0, math.ceil(end / step)))

        x, y = self.bounds.x, self.bounds.y
        return span(top - y, bottom - y, self.height_px), span(left - x, right - x, self.width_px)

    def tiles(self, chosen: NDArray[np.bool_]) -> Tiles:
        """The tiles marked in a (rows, columns) mask, in reading order."""
        steps = np.argwhere(chosen)[:, ::-1].astype(np.int64)
        corners = steps * (self.width_px, self.height_px) + (self.bounds.x, self.bounds.y)
        return Tiles(np.ascontiguousarray(corners), self.width_px, self.height_px)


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


def connected_roots(count: int, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Give each node the lowest node that these pairs (2, N) connect it to.

    SciPy has this, but importing it would add a quarter of a second to each `predict` command.
    """
    roots = np.arange(count)
    while ((ends := roots[pairs])[0] != ends[1]).any():
        np.minimum.at(roots, ends.max(axis=0), ends.min(axis=0))
        while (roots != (shortened := roots[roots])).any():
            roots = shortened
    return roots
