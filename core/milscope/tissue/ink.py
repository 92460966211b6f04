"""Find pen ink and black margins.

Colour alone cannot: blood is as red as a pen, and melanin as dark. But ink has no cells in it, so each
suspicious colour is looked at under the full resolution. Ink that proves smooth is then followed onto the
tissue, which it darkens as a filter would.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from milscope.slides.resampling import Resampler
from milscope.slides.slide import Slide
from milscope.tissue.overview import Mask, Overview, Planes, around
from milscope.tissue.stain import Glass, Squares, is_pink_or_purple

Densities = NDArray[np.float32]  # red, green and blue, along the first axis

MIN_INK_DENSITY = 25
MIN_FILTER_DENSITY = 50  # paler ink leaves the tissue under it readable
OPAQUE_DENSITY = 140
BARE_CONTRAST_LEVELS = 14
MIN_SEED_MM2 = 0.012
MAX_COLOURS = 12
SAME_COLOUR_LEVELS = 20
SAME_HUE = 0.15  # the sine of the angle between two densities
CLOSE_LOOKS, CLOSE_LOOK_PX, STREAK_PX = 7, 32, 8
# Standard deviations, in levels. Cells give 20 and more; under ink, the absorbed channel loses most of it.
SMOOTH_ON_GLASS, SMOOTH_ON_TISSUE = 5.0, 14.0
FRINGE_SQUARES = 10
MAX_COVERED_SHARE = 0.6
USUAL_STAIN = (35.0, 75.0, 35.0)


def find_ink(slide: Slide, overview: Overview, squares: Squares, glass: Glass) -> Mask:
    """The squares of the overview that lie under ink."""
    mean, least = glass.density(squares.mean), glass.density(squares.brightest)
    flat = squares.contrast <= BARE_CONTRAST_LEVELS
    strongest = mean.max(axis=0)
    unlike_stain = ~is_pink_or_purple(mean) | (strongest > OPAQUE_DENSITY)
    bare = _in_company(flat & (strongest >= MIN_INK_DENSITY) & unlike_stain, 2)
    filtered = _in_company(_has_pen_colour(mean, least), 5)
    ink = np.zeros_like(flat)
    if not (bare.any() or filtered.any()):
        return ink

    textured = _in_company(~flat & (strongest >= MIN_INK_DENSITY / 2), 6)
    stain = _usual_stain(mean, textured & ~around(np.logical_or, bare | filtered))
    min_squares = MIN_SEED_MM2 / (overview.square_um / 1000) ** 2
    for seeds, on_glass in ((bare, True), (filtered, False)):
        for group in _colour_groups(seeds & ~ink, squares.mean, min_squares):
            colour = np.median(mean[:, group], axis=1).astype(np.float32)
            has_stains_hue = _distance(colour[:, None], stain)[0] < SAME_HUE * np.linalg.norm(colour)
            if ink[group].all() or (has_stains_hue and not on_glass):
                continue
            if _is_smooth(slide, overview, group, on_glass):
                pen = colour if on_glass else np.maximum(colour - stain, 0)
                covered = _follow(group, pen, stain, mean, least)
                # What covers most of the tissue is its stain, whatever its colour.
                is_stain = (covered & textured).sum() > MAX_COVERED_SHARE * textured.sum()
                ink |= (group & on_glass) if is_stain else covered
    return ink


def _in_company(marked: Mask, neighbours: int) -> Mask:
    """The marked squares with at least so many of their eight neighbours marked too."""
    accompanied: Mask = marked & (around(np.add, marked.view(np.uint8)) > neighbours)
    return accompanied


def _has_pen_colour(mean: Planes, least: Planes) -> Mask:
    """Where even the brightest pixel has a colour that tissue takes under a pen, and seldom from a stain."""
    red, green, blue = mean.astype(np.int16)
    green_pen = (red > green + 30) & (least[0] > 95)
    blue_pen = (red > green - 25) & (2 * blue < red + 20) & (least[0] > 115)
    not_brown = blue < green + 10
    red_pen = not_brown & (least[1] > 180) & (least[2] > 150) & (red > 40)  # blood lets red light through
    black_pen = not_brown & (least.min(axis=0) > 150)
    coloured: Mask = green_pen | blue_pen | red_pen | black_pen
    return coloured


def _usual_stain(mean: Planes, tissue: Mask) -> Densities:
    sample = np.flatnonzero(tissue)[:: 1 + tissue.sum() // 10_000]
    usual = np.median(mean.reshape(3, -1)[:, sample], axis=1) if len(sample) else USUAL_STAIN
    return np.maximum(np.array(usual, np.float32), 1)


def _colour_groups(seeds: Mask, levels: Planes, min_squares: float) -> Iterator[Mask]:
    """The seeds by colour, the commonest first."""
    left = np.flatnonzero(seeds)
    for _ in range(MAX_COLOURS):
        if len(left) < min_squares:
            return
        colours = levels.reshape(3, -1)[:, left].astype(np.int16)
        bins = np.ravel_multi_index(tuple(colours // 16), (16, 16, 16))
        commonest = colours[:, bins == np.bincount(bins).argmax()].mean(axis=1, keepdims=True)
        near = (abs(colours - commonest) <= SAME_COLOUR_LEVELS).all(axis=0)
        if near.sum() >= min_squares:
            group = np.zeros_like(seeds)
            group.flat[left[near]] = True
            yield group
        left = left[~near]


def _is_smooth(slide: Slide, overview: Overview, group: Mask, on_glass: bool) -> bool:
    # Away from the stroke's edge, which is as sharp as any cell.
    company = around(np.add, group.view(np.uint8))
    places = np.argwhere(group & (company >= np.percentile(company[group], 75, method="lower")))
    spreads = []
    for row, column in np.random.default_rng(0).choice(places, CLOSE_LOOKS).tolist():
        look = Resampler(slide).read(overview.square_box(row, column), (CLOSE_LOOK_PX, CLOSE_LOOK_PX))
        levels = np.asarray(look, np.float32)
        if on_glass:  # a pen leaves streaks, but they are broader than cells
            streaks = look.reduce(STREAK_PX).resize(look.size, Image.Resampling.BILINEAR)
            spreads.append((levels - np.asarray(streaks)).std(axis=(0, 1)).max())
        else:
            spreads.append(levels[..., levels.mean(axis=(0, 1)).argmin()].std())
    return bool(np.median(spreads) <= (SMOOTH_ON_GLASS if on_glass else SMOOTH_ON_TISSUE))


def _follow(seeds: Mask, colour: Densities, stain: Densities, mean: Planes, least: Planes) -> Mask:
    """The seeds, the tissue that their ink darkens, and the paler fringe of the stroke."""
    from scipy.ndimage import binary_propagation  # slow to import, and most slides have no ink

    marked = mean.max(axis=0) >= MIN_INK_DENSITY / 2
    densities = mean[:, marked].astype(np.float32)
    darkened, tinted = np.zeros_like(seeds), np.zeros_like(seeds)
    if colour.max() >= MIN_FILTER_DENSITY:
        as_dark = (least[:, marked] >= 0.8 * colour[:, None] - 8).all(axis=0)
        explained = _distance(densities - colour[:, None], stain) < _distance(densities, stain)
        darkened[marked] = as_dark & (explained | (colour.min() > OPAQUE_DENSITY))
    tinted[marked] = _distance(densities, colour) < 0.5 * _distance(densities, stain)
    stroke = binary_propagation(seeds, mask=darkened | seeds)
    for _ in range(FRINGE_SQUARES):
        stroke |= tinted & around(np.logical_or, stroke)
    return np.asarray(stroke, bool)


def _distance(densities: Densities, hue: Densities) -> Densities:
    """How far each density is from every strength of one hue."""
    direction = hue / max(float(np.linalg.norm(hue)), 1)
    distance: Densities = np.linalg.norm(densities - np.outer(direction, direction @ densities), axis=0)
    return distance
