"""Where on the slide a feature file's tiles lie."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect, Tiles, commonest_step
from milscope.schemas.base import Notice
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.slide import PixelSize, SlideInfo
from milscope_pipelines.features.files.layouts import Recorded

# Other tools tile by magnification, and scanners' "40x" runs from 0.22 to 0.27 µm per pixel.
MAGNIFICATION_TOLERANCE = 0.15


class Placement(NamedTuple):
    slide: SlideInfo
    tiles: Tiles
    warnings: list[Notice]


def place(
    recorded: Recorded,
    tile_um: float | None,
    declared: FeatureOptions,
    attached: SlideInfo | None,
    needs_positions: bool,
) -> Placement:
    """Without `needs_positions`, an unknown pixel size is no error, and the positions may mean nothing."""
    if recorded.corners is None or tile_um is None:
        remedy = "" if recorded.corners is None else " Declare `tile_um` to have its coordinates used."
        return without_positions(recorded.shape[0], remedy)
    slide = recorded.origin.slide if recorded.origin else attached
    known = slide.pixel_size if slide else None
    if declared.mpp and not recorded.origin:
        known = PixelSize(x_um=declared.mpp, y_um=declared.mpp, source="user")
    footprint_px = _footprint_px(recorded, recorded.corners, tile_um, declared.step_um or tile_um, known)
    if not known and not footprint_px and needs_positions:
        raise MilscopeError(
            ErrorCode.MPP_UNKNOWN,
            f"This {recorded.tool} file does not give its slide's pixel size. Declare it with `mpp`.",
        )
    implied_um = tile_um / footprint_px if footprint_px else 1.0
    pixel = known or PixelSize(x_um=implied_um, y_um=implied_um, source="file")
    corners = recorded.corners * (tile_um if recorded.corners_unit == "tiles" else 1)
    if recorded.corners_unit != "level-0 px":
        corners = corners / (pixel.x_um, pixel.y_um)
    width_px, height_px = (max(1, round(footprint_px or tile_um / um)) for um in (pixel.x_um, pixel.y_um))
    tiles = Tiles(corners.round().astype(np.int64), width_px, height_px)
    if attached:
        _check_same_slide(recorded, tiles, attached.bounds)
    bounds = slide.bounds if slide else recorded.bounds or extent(tiles)
    described = SlideInfo(format=slide.format if slide else recorded.tool, bounds=bounds, pixel_size=pixel)
    guessed = Notice(
        code="mpp_implied",
        message=f"The pixel size, {implied_um:.3g} µm, follows from the tile size, so areas are approximate. "
        "Attach the slide, or give `mpp`.",
    )
    return Placement(described, tiles, [] if known else [guessed])


def without_positions(tile_count: int, remedy: str = "") -> Placement:
    slide = SlideInfo(format="features", bounds=Rect(0, 0, 0, 0), pixel_size=None)
    message = f"The tiles' positions are not known, so there are no maps and no areas.{remedy}"
    return Placement(
        slide, Tiles.without_positions(tile_count), [Notice(code="no_positions", message=message)]
    )


def _footprint_px(
    recorded: Recorded, corners: NDArray[np.float64], tile_um: float, step_um: float, pixel: PixelSize | None
) -> float | None:
    """The tile's side in level-0 pixels, where the file shows it. A known pixel size puts it to the test."""
    if recorded.origin or recorded.corners_unit != "level-0 px":
        return None
    if recorded.footprint_px:
        if pixel and not _about(recorded.footprint_px * pixel.x_um, tile_um):
            raise MilscopeError(
                ErrorCode.FEATURES_MISMATCH,
                f"At {pixel.x_um:g} µm per pixel its tiles of {recorded.footprint_px:g} px are "
                f"{recorded.footprint_px * pixel.x_um:.0f} µm wide, not {tile_um:g}. Check the pixel size.",
            )
        return recorded.footprint_px
    step = commonest_step(corners)
    if step is None or (pixel and not step.is_certain):
        return None
    if pixel and not _about(step.length * pixel.x_um, step_um):
        raise MilscopeError(
            ErrorCode.FEATURES_MISMATCH,
            f"At {pixel.x_um:g} µm per pixel its tiles lie {step.length * pixel.x_um:.0f} µm apart, not "
            f"{step_um:g}. Check `tile_um` and the pixel size; if tiles overlap, declare `step_um`.",
        )
    return step.length * tile_um / step_um


def _check_same_slide(recorded: Recorded, tiles: Tiles, bounds: Rect) -> None:
    corners, size = tiles.corners_px - (bounds.x, bounds.y), (tiles.width_px, tiles.height_px)
    fits = bool(np.all((corners + size > 0) & (corners < (bounds.width, bounds.height))))
    if recorded.origin:
        fits = bounds == recorded.origin.slide.bounds
    elif recorded.bounds and (bounds.x, bounds.y) == (0, 0):  # TRIDENT records the canvas, not the bounds
        fits = bounds == recorded.bounds
    if not fits:
        raise MilscopeError(
            ErrorCode.FEATURES_MISMATCH,
            f"Its tiles come from no slide of {bounds.width} × {bounds.height} px. Attach its own slide.",
        )


def extent(tiles: Tiles) -> Rect:
    width, height = (tiles.corners_px.max(axis=0) + np.array([tiles.width_px, tiles.height_px])).tolist()
    return Rect(0, 0, max(1, width), max(1, height))


def _about(one_um: float, other_um: float) -> bool:
    return math.isclose(one_um, other_um, rel_tol=MAGNIFICATION_TOLERANCE)
