"""A model's memory of its training tissue, which says how unfamiliar a tile is."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from milscope.checked_tiles import CheckedTiles, sum_around
from milscope.geometry import Tiles
from milscope.schemas.assessment import Flaw
from milscope.schemas.model_card import Reference

Novelty = NDArray[np.float32]
Mask = NDArray[np.bool_]
FEWEST_REGION_TILES = 4
# A format 1 model records only the limit for a slide's median tile. Its other two limits are assumed to be
# these multiples of that one.
ASSUMED_TILE_LIMIT, ASSUMED_REGION_LIMIT = 2.0, 1.05
RARE_SHARE = 0.1


class TissueMemory(nn.Module):
    """Prototypes of the training tiles, in their whitened principal components."""

    centre: Tensor
    projection: Tensor
    prototypes: Tensor
    usual_distance: Tensor

    def __init__(self, feature_width: int, components: int, prototypes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(feature_width))
        self.register_buffer("projection", torch.zeros(feature_width, components))
        self.register_buffer("prototypes", torch.zeros(prototypes, components))
        self.register_buffer("usual_distance", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        """(N, D) -> (N,): the distance to the nearest prototype, where 1 is usual in training."""
        return self.distances(self.whiten(features))

    def whiten(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.projection

    def distances(self, whitened: Tensor) -> Tensor:
        return torch.cdist(whitened, self.prototypes).amin(1) / self.usual_distance


def is_slide_unfamiliar(checked: CheckedTiles, novelty: Novelty, reference: Reference) -> bool:
    """Whether most tiles are unfamiliar. Blurred and inked tiles count only if they are half or more."""
    is_tissue, is_sound = checked.flaws != Flaw.GLASS, checked.flaws == Flaw.NONE
    judged = novelty[is_sound if is_sound.sum() > is_tissue.sum() / 2 else is_tissue]
    return bool((judged > reference.novelty_limit).sum() > len(judged) / 2)


def region_novelty(tiles: Tiles, novelty: Novelty) -> NDArray[np.float64]:
    """Return the geometric mean over each tile and its eight neighbours, or its own novelty if that is less.

    Familiar tissue has a few scattered unusual tiles. Another tissue shows as many mildly unusual tiles side
    by side, which this mean finds.
    """
    if not tiles.has_positions:
        return np.zeros(len(tiles))
    counts = sum_around(tiles, np.ones(len(tiles)))
    means = np.exp(sum_around(tiles, np.log(novelty + 1e-6)) / counts)
    return np.where(counts >= FEWEST_REGION_TILES, np.minimum(means, novelty), 0)


def find_unfamiliar(
    checked: CheckedTiles, novelty: Novelty, reference: Reference, is_marked: Mask | None
) -> Mask:
    """Return which of the tiles with sound pixels are unlike the training tissue."""
    is_sound: Mask = checked.flaws == Flaw.NONE
    if is_slide_unfamiliar(checked, novelty, reference):
        return is_sound & (novelty > reference.novelty_limit)
    tile_limit = reference.tile_novelty_limit or ASSUMED_TILE_LIMIT * reference.novelty_limit
    region_limit = reference.region_novelty_limit or ASSUMED_REGION_LIMIT * reference.novelty_limit
    is_unfamiliar = is_sound & (novelty > tile_limit)
    if (novelty[is_sound] > region_limit).any():
        is_unfamiliar[is_sound] |= region_novelty(checked.tiles[is_sound], novelty[is_sound]) > region_limit
    if is_unfamiliar.any() and checked.tiles.has_positions:
        is_unfamiliar &= ~_is_odd_for_its_glass(checked, is_unfamiliar, is_marked)
    # A format 1 memory has no prototypes of rare lesions, so to it a small one may look unfamiliar.
    if reference.tile_novelty_limit is None and is_marked is not None and is_unfamiliar.mean() <= RARE_SHARE:
        return is_unfamiliar & ~is_marked
    return is_unfamiliar


def _is_odd_for_its_glass(checked: CheckedTiles, is_unfamiliar: Mask, is_marked: Mask | None) -> Mask:
    """Return the edge tiles that count as familiar because their inner neighbours are.

    A tile at a section's edge looks unusual only because it is partly glass. One that is marked as a lesion
    stays unfamiliar, since the glass may have caused the mark too.
    """
    tiles, is_tissue = checked.tiles, checked.flaws != Flaw.GLASS
    is_inner = is_tissue & (sum_around(tiles, is_tissue) >= 9)
    familiar, unfamiliar = (sum_around(tiles, is_inner & each) for each in (~is_unfamiliar, is_unfamiliar))
    is_excused: Mask = ~is_inner & (familiar > unfamiliar)
    return is_excused if is_marked is None else is_excused & ~is_marked
