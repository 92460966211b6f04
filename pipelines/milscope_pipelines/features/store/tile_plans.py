"""A slide's tile plan, stored so that its tissue is found once."""

import numpy as np

from milscope.geometry import Tiles
from milscope.progress import ReportProgress
from milscope.schemas.base import Notice, Schema
from milscope.schemas.features import FeatureSpec
from milscope.slides.slide import Slide
from milscope.stored_features.folder import SlideFolder
from milscope.tissue.tiling import TISSUE_VERSION, TilePlan, plan_lattice, plan_tiles


class _StoredPlan(Schema):
    corners_px: list[int]  # x and y in turn
    inked_px: list[int]
    warnings: list[Notice]


def tissue_plan(
    folder: SlideFolder,
    slide: Slide,
    spec: FeatureSpec,
    report: ReportProgress,
    as_in_first_release: bool = False,
) -> TilePlan:
    """Return the plan of all the slide's tissue, before any outline."""
    tile_um = spec.slide_tile_um()
    lattice = plan_lattice(slide, tile_um, spec.tile_px)
    recipe = TISSUE_VERSION, tile_um, spec.tile_px, as_in_first_release
    key = folder.key("plan", *recipe, slide.info.model_dump_json(), slide.warnings)
    if path := next(folder.sound_files(key), None):
        stored = _StoredPlan.model_validate_json(path.read_bytes())
        tiles, inked = (
            Tiles(np.array(numbers, np.int64).reshape(-1, 2), lattice.width_px, lattice.height_px)
            for numbers in (stored.corners_px, stored.inked_px)
        )
        return TilePlan(tiles, inked, stored.warnings)
    plan = plan_tiles(slide, tile_um, spec.tile_px, report, as_in_first_release)
    # What could not be read was taken to be glass. If the disk was at fault, the next try may read it.
    if not any(warning.code == "unreadable_background" for warning in plan.warnings):
        corners_px, inked_px = (tiles.corners_px.ravel().tolist() for tiles in (plan.tiles, plan.inked))
        stored = _StoredPlan(corners_px=corners_px, inked_px=inked_px, warnings=plan.warnings)
        folder.add(key, ".json", stored.model_dump_json().encode())
    return plan
