"""Which tiles hold tissue. docs/formats.md gives the rules in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milscope.slides.formats.channels import not_brightfield
from milscope.slides.slide import Slide
from milscope.tissue.ink import OPAQUE_DENSITY, find_ink
from milscope.tissue.overview import SQUARE_PX, Mask, Overview, around, pieces_of, pool
from milscope.tissue.stain import (
    FLAT_LEVELS,
    Glass,
    Squares,
    is_dark_field,
    is_pink_or_purple,
    is_stained,
)

FULL_SHARE = 0.3
MIN_CELLS_MM2 = 0.00015  # in one tile: two or three lymphocytes
MIN_FRINGE_MM2 = 0.0004  # in one tile beside a full one
MIN_FRAGMENT_MM2 = 0.002  # within FRAGMENT_REACH_UM of a tile; less is a speck of dirt
FRAGMENT_REACH_UM = 1000
MAX_DIRT_SHARE = 0.1  # of the slide's stain; specks that hold more are the specimen, as in a smear
PALE_SHARE = 0.2  # of the usual strength of the slide's stain
MAX_INK_SHARE = 0.1
MIN_FLAT_DENSITY = 15  # flat and paler than this is uneven glass, not colloid
MAX_GREY_DENSITY_GAP = 6  # between the most and the least absorbed channel
EDGE_LENGTH_UM, EDGE_WIDTH_UM = 1500, 200
BAND_TILES = 16


@dataclass(frozen=True)
class Tissue:
    tiles: Mask  # over the lattice
    under_ink: Mask  # left out, though they seem to hold tissue


def find_tissue(slide: Slide, overview: Overview, keep_dirt: bool = False) -> Tissue:
    squares = Squares.of(overview.pixels)
    on_slide = squares[overview.within_bounds]
    if is_dark_field(on_slide):
        raise not_brightfield("is dark where glass would be bright")
    glass = Glass(on_slide)
    ink = find_ink(slide, overview, squares, glass)
    density = glass.density(squares.mean)
    stained_px, inner_px = _count_stained(overview, glass)

    # The squares in which stained pixels count.
    marked = (squares.contrast > FLAT_LEVELS) | (density.max(axis=0) >= MIN_FLAT_DENSITY)
    marked &= ~around(np.logical_or, ink)  # a stroke's rim is pale, like stain
    marked &= ~_coverslip_edges(marked & (stained_px > 0), is_pink_or_purple(density), overview.square_um)
    if not keep_dirt:
        marked &= ~_dirt(marked, stained_px, glass.density(squares.darkest).max(axis=0), overview.square_um)
    side = overview.squares_per_tile
    inked = pool(np.add, ink, side, np.int32) > MAX_INK_SHARE * side**2
    stained_px, inner_px = (pool(np.add, count * marked, side, np.int32) for count in (stained_px, inner_px))
    tiles = _tiles_with_cells(stained_px, inner_px, inked, overview)
    # Fat is nearly empty, and is known by what surrounds it.
    tiles |= pool(np.logical_or, marked, side) & (around(np.add, tiles.view(np.uint8)) >= 5)
    tiles &= ~inked
    # A filter dims the detail under it in proportion.
    has_detail = (squares.contrast > FLAT_LEVELS) & (squares.contrast > squares.mean.max(axis=0) // 8)
    shows_tissue = pool(np.add, has_detail, side, np.int32) > side**2 / 2
    # Stain would show through a grey that is not opaque, such as the shadow of a coverslip's edge.
    is_bare = (np.ptp(density, axis=0) <= MAX_GREY_DENSITY_GAP) & (density.max(axis=0) < OPAQUE_DENSITY)
    return Tissue(
        tiles=(kept := tiles | _damage_within(tiles, overview.damaged)),
        under_ink=_tissue_under_ink(tiles, inked, shows_tissue)
        & ~kept
        & ~pool(np.logical_and, is_bare, side),
    )


def _tissue_under_ink(tissue: Mask, inked: Mask, shows_tissue: Mask) -> Mask:
    """Most ink lies on glass. Follow each inked tile's row and column through the ink, and see what is there.

    It hides tissue if it has some right beside it or in two directions, or in one and shows detail itself.
    """
    if not inked.any():
        return inked
    directions = np.zeros(inked.shape, np.uint8)
    for turns in range(4):
        under_ink, is_tissue = np.rot90(inked, turns), np.rot90(tissue, turns)
        last_clear = np.maximum.accumulate(np.where(under_ink, 0, np.arange(under_ink.shape[1])), axis=1)
        directions += np.rot90(np.take_along_axis(is_tissue, last_clear, axis=1), -turns)
    is_beside = around(np.logical_or, tissue, 1, 0) | around(np.logical_or, tissue, 0, 1)
    hidden: Mask = inked & (is_beside | (directions + shows_tissue >= 2))
    return hidden


def _count_stained(overview: Overview, glass: Glass) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The stained pixels of each square, and those of them that are away from their tile's rim."""
    tile_px = overview.squares_per_tile * SQUARE_PX
    rim_px = min(2, tile_px // 4)  # JPEG smears a neighbour's colour this far
    inner_tile = np.pad(np.ones((tile_px - 2 * rim_px,) * 2, bool), rim_px)
    inner = np.tile(inner_tile, (BAND_TILES, overview.lattice.columns))
    counts, inner_counts = [], []
    for top in range(0, overview.pixels.shape[1], len(inner)):
        stained = is_stained(glass.density(overview.pixels[:, top : top + len(inner)]))
        counts.append(pool(np.add, stained.view(np.uint8), SQUARE_PX))
        inner_counts.append(pool(np.add, (stained & inner[: len(stained)]).view(np.uint8), SQUARE_PX))
    return np.concatenate(counts), np.concatenate(inner_counts)


def _tiles_with_cells(
    stained_px: NDArray[Any], inner_px: NDArray[Any], inked: Mask, overview: Overview
) -> Mask:
    tile_px = overview.squares_per_tile * SQUARE_PX
    pixel_mm2 = (overview.tile_um / tile_px / 1000) ** 2
    full = (stained_px >= FULL_SHARE * tile_px**2) & ~inked
    fringe = inner_px * pixel_mm2 >= MIN_FRINGE_MM2
    scattered = (stained_px * pixel_mm2 >= MIN_CELLS_MM2) & ~around(np.logical_or, inked)
    sparse = np.where(around(np.logical_or, full), fringe, scattered)
    reach = round(FRAGMENT_REACH_UM / overview.tile_um)
    in_fragment = around(np.add, stained_px, reach, reach) * pixel_mm2 >= MIN_FRAGMENT_MM2
    tiles: Mask = (full | sparse) & in_fragment
    return tiles


def _dirt(marked: Mask, stained_px: NDArray[Any], strength: NDArray[Any], square_um: float) -> Mask:
    """Pieces that lie apart from a section and hold next to no stain: shed skin, dried mountant, smudges.

    Pale stain counts for less than the section's own, so a faint piece must be larger to be tissue.
    """
    area_mm2 = stained_px * marked * np.float32((square_um / SQUARE_PX / 1000) ** 2)
    if not area_mm2.any():
        return np.zeros_like(marked)
    share = np.minimum(strength / np.average(strength, weights=area_mm2 * strength), 1)
    # Pale matter joins a piece only as a sheet, as fat does. Flecks that touch a section do not.
    pieces = pieces_of(marked & ((share > PALE_SHARE) | (around(np.add, marked.view(np.uint8)) >= 8)))
    stain_mm2 = np.bincount(pieces[marked], (area_mm2 * share**2)[marked])
    is_speck = stain_mm2 < MIN_FRAGMENT_MM2
    is_speck[0] = True
    dirt: Mask = is_speck[pieces] & (stain_mm2[is_speck].sum() < MAX_DIRT_SHARE * stain_mm2.sum())
    return dirt


def _coverslip_edges(stained: Mask, like_tissue: Mask, square_um: float) -> Mask:
    """Long thin lines along the slide's sides, with glass on either hand and no hue of H&E."""
    half_length, width = round(EDGE_LENGTH_UM / square_um / 2), max(1, round(EDGE_WIDTH_UM / square_um))
    edges = np.zeros_like(stained)
    for marked, suspect, found in ((stained, ~like_tissue, edges), (stained.T, ~like_tissue.T, edges.T)):
        thin = marked & suspect & (around(np.add, marked.view(np.uint8), 2 * width, 0) <= width)
        on_line = around(np.logical_or, thin, 1, 0)  # it may lie a little askew
        middles = around(np.add, on_line.astype(np.uint16), 0, half_length) >= 1.9 * half_length
        if middles.any():
            found |= around(np.logical_or, middles, 1, half_length + 2 * width)
    solid_tissue: Mask = like_tissue & around(np.logical_and, stained)
    return edges & ~solid_tissue


def _damage_within(tiles: Mask, damaged: Mask) -> Mask:
    """Damage that touches tissue probably hides some. Its tiles are kept, to be reported as unreadable."""
    if not damaged.any():
        return damaged
    from scipy.ndimage import binary_propagation

    return np.asarray(binary_propagation(damaged & around(np.logical_or, tiles), mask=damaged), bool)
