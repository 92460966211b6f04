"""A bag's tiles with their flaws, such as blur or ink, and sums over each tile's neighbours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from milscope.geometry import Tiles
from milscope.schemas.assessment import Flaw, Staining

Flaws = NDArray[np.uint8]  # a Flaw for each tile
_ROW = 2**32
_GAP_CELLS = 10


@dataclass(frozen=True, eq=False)
class CheckedTiles:
    tiles: Tiles
    flaws: Flaws
    left_out: Counter[Flaw] = field(default_factory=Counter)  # how many more tiles were never embedded
    staining: Staining | None = None  # None without pixels

    @property
    def is_sound(self) -> NDArray[np.bool_]:
        is_sound: NDArray[np.bool_] = self.flaws == Flaw.NONE
        return is_sound

    @classmethod
    def unchecked(cls, tiles: Tiles) -> Self:
        return cls(tiles, np.zeros(len(tiles), np.uint8))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join several slides into one bag. They are spaced apart, so that no tiles of two are neighbours."""
        if len(parts) == 1:
            return parts[0]
        flaws = np.concatenate([part.flaws for part in parts])
        tiles = Tiles.without_positions(len(flaws))
        if all(part.tiles.has_positions for part in parts):
            cells = [cells_of(part.tiles) for part in parts]
            step = max(int(each.max()) for each in cells) + _GAP_CELLS
            tiles = Tiles(
                np.concatenate([np.add(each, (0, at * step)) for at, each in enumerate(cells)]), 1, 1
            )
        tints = [it.staining.eosin for it in parts if it.staining and it.staining.eosin is not None]
        tissue = {flaw: sum(part._embedded_tissue().get(flaw, 0) for part in parts) for flaw in Flaw}
        staining = Staining(eosin=float(np.mean(tints)) if tints else None, tissue=tissue)
        return cls(tiles, flaws, sum((part.left_out for part in parts), Counter()), staining)

    def overlooking(self, *overlooked: Flaw) -> Self:
        """Return the same tiles, with those that have these flaws taken as sound."""
        tissue = self._embedded_tissue()
        tissue[Flaw.NONE] = sum(tissue.pop(flaw, 0) for flaw in (Flaw.NONE, *overlooked))
        staining = self.staining and Staining(eosin=self.staining.eosin, tissue=tissue)
        return replace(self, flaws=self.flaws * ~np.isin(self.flaws, overlooked), staining=staining)

    def missed_shares(self) -> dict[Flaw, float]:
        """Return the share of the tissue that has each flaw, the largest first."""
        embedded = self._embedded_tissue()
        amounts = {flaw: embedded.get(flaw, 0) + self.left_out[flaw] for flaw in Flaw if flaw != Flaw.GLASS}
        missed = sorted(filter(amounts.get, amounts.keys() - {Flaw.NONE}), key=lambda flaw: -amounts[flaw])
        return {flaw: amounts[flaw] / sum(amounts.values()) for flaw in missed}

    def _embedded_tissue(self) -> dict[Flaw, float]:
        counts = zip(Flaw, np.bincount(self.flaws).tolist(), strict=False)
        return dict(self.staining.tissue if self.staining else counts)


def cells_of(tiles: Tiles) -> NDArray[np.int64]:
    """Return each tile's column and row on a lattice of its size. Overlapping tiles may share a cell."""
    corners = tiles.corners_px - tiles.corners_px.min(axis=0)
    return np.array(np.rint(corners / (tiles.width_px, tiles.height_px)), np.int64)


def sum_around(tiles: Tiles, values: NDArray[Any], reach: int = 1) -> NDArray[np.float64]:
    """For each tile, sum the values of the tiles up to `reach` rows and columns away, and its own."""
    column, row = cells_of(tiles).T
    places = row * _ROW + column
    order = np.argsort(places, kind="stable")
    places, totals = places[order], np.append(0, np.cumsum(values[order], dtype=np.float64))
    sums = np.zeros(len(places))
    for rows in range(-reach, reach + 1):
        first, end = (np.searchsorted(places, places + rows * _ROW + shift) for shift in (-reach, reach + 1))
        sums[order] += totals[end] - totals[first]
    return sums
