"""A slide's tile plan, stored so that its tissue is found once."""

import numpy as np

from milscope.geometry import Tiles
from milscope.progress import ReportProgress
from milscope.schemas.base import Notice, Schema
from milscope.schemas.features import FeatureSpec
from milscope.slides.slide import Slide
from milscope.slides.tiling import TISSUE_VERSION, TilePlan, plan_lattice, plan_tiles
from milscope_pipelines.features.store.folder import SlideFolder


class _StoredPlan(Schema):
    x_px: list[int]
    y_px: list[int]
    warnings: list[Notice]


def tissue_plan(folder: SlideFolder, slide: Slide, spec: FeatureSpec, report: ReportProgress) -> TilePlan:
    """Return the plan of all the slide's tissue, before any outline."""
    tile_um = spec.slide_tile_um()
    lattice = plan_lattice(slide, tile_um, spec.tile_px)
    key = folder.key(
        "plan", TISSUE_VERSION, tile_um, spec.tile_px, slide.info.model_dump_json(), slide.warnings
    )
    if path := next(folder.sound_files(key), None):
        stored = _StoredPlan.model_validate_json(path.read_bytes())
        corners_px = np.column_stack([stored.x_px, stored.y_px]).astype(np.int64)
        return TilePlan(Tiles(corners_px, lattice.width_px, lattice.height_px), stored.warnings)
    plan = plan_tiles(slide, tile_um, spec.tile_px, report=report)
    # What could not be read was taken to be glass. If the disk was at fault, the next try may read it.
    if not any(warning.code == "unreadable_background" for warning in plan.warnings):
        x_px, y_px = plan.tiles.corners_px.T.tolist()
        stored = _StoredPlan(x_px=x_px, y_px=y_px, warnings=plan.warnings)
        folder.add(key, ".json", stored.model_dump_json().encode())
    return plan
