"""Decide which tiles of a slide a model will see."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from milscope.annotations.outline import Outline
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Lattice, Rect, Tiles
from milscope.limits import MAX_LATTICE_TILES, MAX_TILE_SIDE_PX
from milscope.progress import ReportProgress, ignore_progress
from milscope.schemas.base import Notice
from milscope.schemas.slide import PixelSize
from milscope.slides.damage import corrupt_slide
from milscope.slides.slide import Slide
from milscope.tissue.detection import find_tissue
from milscope.tissue.overview import read_overview

# Stored plans are keyed by this. Raise it with any change to which tiles are chosen, or to their warnings.
TISSUE_VERSION = 3
# How much coarser than the model's own pixels a slide's may be. Scanners' "20x" varies by a tenth.
MAX_COARSENESS = 2.2
WARNED_COARSENESS = 1.25
# Finer than any slide scanner. Some converters write a tenth of a 20x or 40x scan's pixel size.
DOUBTED_UM = 0.06


@dataclass(frozen=True)
class TilePlan:
    tiles: Tiles  # in reading order; damaged ones are among them
    inked: Tiles  # left out for ink that seems to hide tissue
    warnings: list[Notice]

    def within(self, outline: Outline, bounds: Rect) -> Self:
        """Keep the tiles whose centres the outline covers."""
        tiles, inked = (each[outline.keeps(each, bounds)] for each in (self.tiles, self.inked))
        if not len(tiles):
            raise MilscopeError(
                ErrorCode.NO_TISSUE,
                "The slide has tissue, but the outline leaves none of it. Check that the outline is this "
                "slide's, and in level-0 pixels.",
            )
        return replace(self, tiles=tiles, inked=inked)

    def with_inked_tiles(self) -> Self:
        """Take the tissue under ink back in."""
        corners_px = np.concatenate([self.tiles.corners_px, self.inked.corners_px])
        tiles = replace(self.tiles, corners_px=corners_px[np.lexsort(corners_px.T)])
        warnings = [warning for warning in self.warnings if warning.code != "ink_on_tissue"]
        return replace(self, tiles=tiles, inked=self.inked[:0], warnings=warnings)


def plan_every_tile(slide: Slide, tile_um: float, tile_px: int) -> TilePlan:
    """Choose the whole lattice, without looking for tissue."""
    lattice = plan_lattice(slide, tile_um, tile_px)
    tiles = lattice.tiles(np.ones((lattice.rows, lattice.columns), bool))
    return TilePlan(tiles, tiles[:0], _slide_warnings(slide, tile_um / tile_px))


def plan_tiles(
    slide: Slide,
    tile_um: float,
    tile_px: int,
    report: ReportProgress = ignore_progress,
    as_in_first_release: bool = False,
) -> TilePlan:
    """Choose the tiles with tissue. The first release's features are keyed by whole tiles, with the dirt."""
    lattice = plan_lattice(slide, tile_um, tile_px)
    lattice = lattice.whole_tiles() if as_in_first_release else lattice
    warnings = _slide_warnings(slide, tile_um / tile_px)
    overview = read_overview(slide, lattice, tile_um, report)
    tissue = find_tissue(slide, overview, keep_dirt=as_in_first_release)
    tiles = lattice.tiles(tissue.tiles)
    if not len(tiles):
        if overview.damaged.any():
            raise corrupt_slide("parts of it cannot be read, and the rest holds no tissue")
        raise _no_tissue(
            slide,
            "No tissue was found: only glass, ink or dirt. Check that the section was scanned. If it is very "
            "pale, turn tissue detection off.",
        )
    if (overview.damaged & ~tissue.tiles).any():
        message = "Parts of the file away from the tissue cannot be read. They were taken to be glass."
        warnings.append(Notice(code="unreadable_background", message=message))
    if tissue.under_ink.any():
        message = (
            "Ink or a dark margin lies on or against the tissue, and the tiles under it were left out. "
            "Look at the tiles analysed; to include the others, clean the slide and rescan it."
        )
        warnings.append(Notice(code="ink_on_tissue", message=message))
    return TilePlan(tiles, lattice.tiles(tissue.under_ink), warnings)


def _slide_warnings(slide: Slide, needed_um: float) -> list[Notice]:
    return [*slide.warnings, *_check_resolution(_pixel_size(slide), needed_um)]


def plan_lattice(slide: Slide, tile_um: float, tile_px: int) -> Lattice:
    """Where tiles could lie. It reads no pixel, so it is a quick check that a slide suits a model."""
    pixel = _pixel_size(slide)
    _check_resolution(pixel, tile_um / tile_px)
    width_px, height_px = (max(1, round(tile_um / um)) for um in (pixel.x_um, pixel.y_um))
    lattice = Lattice(slide.info.bounds, width_px, height_px)
    _check_lattice(slide, lattice, tile_um, tile_px)
    return lattice


def _pixel_size(slide: Slide) -> PixelSize:
    if slide.info.pixel_size is None:
        raise MilscopeError(
            ErrorCode.MPP_UNKNOWN,
            "The file states no plausible pixel size, and milscope never guesses one. Give the micrometres "
            "per pixel as `mpp`: about 0.25 for a 40x scan and 0.5 for 20x.",
        )
    if slide.info.pixel_size.source == "file" and slide.info.pixel_size.x_um < DOUBTED_UM:
        raise _doubted(slide.info.pixel_size)
    return slide.info.pixel_size


def _doubted(pixel: PixelSize) -> MilscopeError:
    return MilscopeError(
        ErrorCode.MPP_UNKNOWN,
        f"The pixel size of {pixel.x_um:.3g} µm is probably wrong: it is finer than slide scanners reach. "
        "Give the true micrometres per pixel as `mpp`: about 0.25 for a 40x scan and 0.5 for 20x.",
    )


def _no_tissue(slide: Slide, finding: str) -> MilscopeError:
    """Too fine a pixel size shrinks a section to a speck, so the error names the size that was used."""
    pixel, bounds = _pixel_size(slide), slide.info.bounds
    if pixel.x_um < DOUBTED_UM:
        return _doubted(pixel)
    width_mm, height_mm = bounds.width * pixel.x_um / 1000, bounds.height * pixel.y_um / 1000
    return MilscopeError(
        ErrorCode.NO_TISSUE,
        f"{finding} A pixel size of {pixel.x_um:.3g} µm makes the image {width_mm:.3g} × {height_mm:.3g} mm; "
        "if that is wrong, give the right one as `mpp`.",
    )


def _check_resolution(pixel: PixelSize, needed_um: float) -> list[Notice]:
    coarsest_um = max(pixel.x_um, pixel.y_um)
    gap = f"The slide has {coarsest_um:.3g} µm per pixel, and the model was made for {needed_um:.3g}."
    if coarsest_um > MAX_COARSENESS * needed_um:
        raise MilscopeError(
            ErrorCode.RESOLUTION_TOO_LOW,
            f"{gap} Give a scan at a higher magnification or, if that pixel size is wrong, give the right "
            "one as `mpp`.",
        )
    if coarsest_um > WARNED_COARSENESS * needed_um:
        return [
            Notice(code="low_resolution", message=f"{gap} Its tiles were enlarged, and lack fine detail.")
        ]
    return []


def _check_lattice(slide: Slide, lattice: Lattice, tile_um: float, tile_px: int) -> None:
    count = lattice.rows * lattice.columns
    if lattice.bounds.width < lattice.width_px or lattice.bounds.height < lattice.height_px:
        raise _no_tissue(slide, f"The image is smaller than one tile of {tile_um:g} µm.")
    if count > MAX_LATTICE_TILES:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"The slide spans {count:,} tiles of {tile_um:g} µm; the limit is {MAX_LATTICE_TILES:,}. "
            "Check its pixel size, or export it in parts.",
        )
    level = slide.best_level(lattice.width_px / tile_px, lattice.height_px / tile_px)
    side_px = round(max(lattice.width_px / level.downsample_x, lattice.height_px / level.downsample_y))
    if side_px > MAX_TILE_SIDE_PX:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"One tile of {tile_um:g} µm would be read as {side_px:,} pixels a side; the limit is "
            f"{MAX_TILE_SIDE_PX:,}. Check the slide's pixel size, or save it with a pyramid.",
        )
