"""Finds the tiles that are out of focus or under ink, and how they are stained. docs/calls.md has the rules.

Tiles are measured in batches as they are embedded, on whichever device holds them. The measures are stored,
and judged later, when the whole slide's are known.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from milscope.checked_tiles import Flaws, sum_around
from milscope.geometry import Tiles
from milscope.schemas.assessment import Flaw, Staining

# Stored measures are keyed by this. Raise it with any change to `measure_tiles`.
MEASURES_VERSION = 4
# (tiles, 10): sharpness; then red, green and blue: the brightest of most of the tile, the brightest of its
# darkest quarter, and the mean
Measures = NDArray[np.float32]
Mask = NDArray[np.bool_]

FOCUS_PIXEL_UM = 0.97  # finer detail depends more on the scanner and its compression than on focus
LINES = 16  # of a tile, in each direction
LAGS_PX = (2, 6, 14)
# Curvature is in levels. Glass and clear mucin have less than this, and nothing in them to focus on.
MIN_CURVATURE = 5.0
NO_DETAIL = 2.0  # the sharpness of such a tile; any other has at most 1
MIN_GLASS_LEVEL = 205
MIN_DIRECTION_SHARE = 0.35  # fibres are smooth along their length
# Sharp tissue gives 0.5 to 0.9. A Gaussian blur of 1.5 pixels gives about 0.31, and of 2 pixels 0.25.
# The limit is half the sharpness of the slide's better tiles, held to this range.
SHARPNESS_LIMITS = (0.26, 0.35)
RIM_SHARPNESS = 0.65  # in place of that half, for a tile beside two blurred ones
# Sound tissue has a bright gap in most squares of the first size, and in nearly all of the second.
USUAL_GAP_UM, SURE_GAP_UM = 30, 45
# The share of the slide's usual light, in red, green and blue, that such gaps let through.
MIN_LIGHT = (0.65, 0.5, 0.65)
BLURRED_LIGHT = 0.6  # of that, since a blur closes the gaps too
MIN_TINT = 0.8  # of red or blue against green, which haematoxylin and eosin absorb the most
DENSE_QUANTILE = 0.9  # a tile counts in full if it holds half the stain that such tiles of its slide do
FAINTEST_DENSITY = 1e-3


def measure_tiles(tiles: Tensor, pixel_um: float, scan_pixel_um: float) -> Measures:
    """Measure uint8 tiles (tiles, side, side, 3), whose pixels have been resized from the scan's."""
    sharpness = _sharpness(tiles[..., 1], max(FOCUS_PIXEL_UM, scan_pixel_um) / pixel_um)
    step = math.ceil(tiles.shape[1] / LINES)
    means = tiles[:, step // 2 :: step].float().mean(1).mean(1)
    return torch.column_stack([sharpness, _brightest(tiles, pixel_um), means]).cpu().numpy()


def _brightest(tiles: Tensor, pixel_um: float) -> Tensor:
    """Return the brightest levels in the second darkest quarter (or all of a small tile), and the darkest."""
    half = tiles.shape[1] // 2
    columns = tiles[:, : 2 * half, : 2 * half].unflatten(1, (2, half))[:, :, ::2].amax(2)
    halves: Tensor = columns.unflatten(2, (2, half)).transpose(3, 4).contiguous()
    quarters = halves.amax(4).flatten(1, 2).float()
    if 2 * half * pixel_um < USUAL_GAP_UM:
        return quarters.new_full((len(tiles), 6), math.nan)
    return quarters.sort(1).values[:, [1 if half * pixel_um >= SURE_GAP_UM else -1, 0]].flatten(1)


def _sharpness(green: Tensor, shrink: float) -> Tensor:
    """Compare the curvature of rows and columns over a short lag with that over a longer one.

    The ratio does not depend on how strong the stain is, nor on how much of the tile it fills. Under a heavy
    blur the shortest lag shows only noise, so the next pair of lags is tried too.
    """
    step = math.ceil(green.shape[1] / LINES)
    across, down = green[:, step // 2 :: step], green[:, :, step // 2 :: step].transpose(1, 2)
    lines = torch.stack([across, down], dim=1).float()
    if shrink > 1.15:
        length = round(lines.shape[3] / shrink)
        lines = interpolate(lines.flatten(1, 2), max(1, length), mode="linear").unflatten(1, (2, -1))
    if lines.shape[3] <= 2 * LAGS_PX[-1]:
        return lines.new_full((len(lines),), math.nan)
    fine, middle, coarse = (_curvature(lines, lag) for lag in LAGS_PX)
    has_detail = coarse >= (MIN_DIRECTION_SHARE * coarse.amax(1, keepdim=True)).clamp(min=MIN_CURVATURE)
    ratios = torch.minimum(fine / middle, middle / coarse).nan_to_num(1).clamp(max=1)
    return ratios.where(has_detail, NO_DETAIL).amin(1)


def _curvature(lines: Tensor, lag_px: int) -> Tensor:
    """The root mean square of the second difference: (tiles, 2, lines, length) -> (tiles, 2)."""
    bends = (lines[..., 2 * lag_px :] + lines[..., : -2 * lag_px]).sub_(lines[..., lag_px:-lag_px], alpha=2)
    norms: Tensor = torch.linalg.vector_norm(bends.flatten(2), dim=2)
    return norms / math.sqrt(bends[0, 0].numel())


def find_flaws(measures: Measures, tiles: Tiles, may_be_glass: bool = False) -> Flaws:
    """Return the flaw of each of one slide's tiles. They `may_be_glass` if no tissue was looked for.

    A flaw seldom ends where a tile does, so a tile beside one needs less sign of it.
    """

    def neighbours(is_flawed: Mask) -> NDArray[np.float64]:
        return (
            sum_around(tiles, is_flawed) if tiles.has_positions and is_flawed.any() else np.zeros(len(tiles))
        )

    sharpness, brightest, of_darkest_quarter = measures[:, 0], measures[:, 1:4] + 1, measures[:, 4:7] + 1
    of_details = sharpness[sharpness < NO_DETAIL]
    usual_sharpness = np.quantile(of_details, 0.75) if len(of_details) else 0
    is_blurred = sharpness < np.clip(usual_sharpness / 2, *SHARPNESS_LIMITS)
    is_blurred |= (sharpness < RIM_SHARPNESS * usual_sharpness) & (neighbours(is_blurred) >= 2)

    usual = np.median(brightest, axis=0)
    is_inked = _is_filtered(brightest / usual, is_blurred)
    is_inked |= _is_filtered(of_darkest_quarter / usual, is_blurred) & (neighbours(is_inked) >= 1)
    is_glass = may_be_glass & (sharpness == NO_DETAIL) & (brightest.min(axis=1) > MIN_GLASS_LEVEL)
    found = {Flaw.GLASS: is_glass, Flaw.INK: is_inked, Flaw.FOCUS: is_blurred}
    return np.select(list(found.values()), list(found), Flaw.NONE).astype(np.uint8)


def _is_filtered(light: Measures, is_blurred: Mask) -> Mask:
    """Stain leaves bright gaps between cells. Ink is a filter, and darkens or tints those too."""
    light = np.minimum(light, 1)
    is_tinted = light[:, [0, 2]].min(axis=1) < MIN_TINT * light[:, 1]
    is_dark = (light < np.outer(np.where(is_blurred, BLURRED_LIGHT, 1), MIN_LIGHT)).any(axis=1)
    is_filtered: Mask = is_dark | is_tinted
    return is_filtered


def find_staining(measures: Measures, flaws: Flaws) -> Staining:
    """Weigh each of one slide's tiles by the stain that it holds, and find the stain's tint."""
    means = measures[:, 7:] + 1
    glass = np.quantile(np.fmax(measures[:, 1:4] + 1, means), DENSE_QUANTILE, axis=0)
    densities = np.log(np.maximum(glass, MIN_GLASS_LEVEL) / means).clip(min=FAINTEST_DENSITY)
    stain, is_stained = densities.mean(axis=1), (flaws != Flaw.INK) & (flaws != Flaw.GLASS)
    weights, eosin = np.ones(len(flaws)), None
    if is_stained.any():
        weights = np.minimum(1, 2 * stain / np.quantile(stain[is_stained], DENSE_QUANTILE))
        red, green, blue = np.average(densities[is_stained], 0, weights[is_stained])
        eosin = float((green - (red + blue) / 2) / (red + green + blue))
    return Staining(eosin=eosin, tissue=dict(zip(Flaw, np.bincount(flaws, weights).tolist(), strict=False)))
