"""Writes features in TRIDENT's layout, with the pixel size and the encoder's identity added."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from milscope.schemas.features import FeatureSpec
from milscope.storage.atomic import atomic_file
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.files.layouts import FEATURE_FILE_VERSION, MPP_AT_1X, Origin, PixelChecks


def write_trident(folder: Path, name: str, bag: Bag, spec: FeatureSpec) -> Path:
    """Write `features_<encoder>/<name>.h5`, whose path is returned, and `patches/<name>_patches.h5`."""
    path = folder / f"features_{Path(spec.encoder.name).name}" / f"{name}.h5"
    origin = Origin(features=spec, slide=bag.slide, slide_sha256=bag.content_sha256, checks=_checks(bag))
    with _new_file(path) as file:
        file.attrs.update(milscope_format_version=FEATURE_FILE_VERSION, milscope=origin.model_dump_json())
        features = file.create_dataset("features", data=np.asarray(bag.features))
        features.attrs.update(name=name, encoder=spec.encoder.name)
        if bag.tiles.has_positions:
            _write_coords(file, name, bag, spec)
    if bag.tiles.has_positions:
        with _new_file(folder / "patches" / f"{name}_patches.h5") as file:
            _write_coords(file, name, bag, spec)
    return path


def _checks(bag: Bag) -> PixelChecks | None:
    if bag.flaws is None:
        return None
    return PixelChecks(
        tile_count=len(bag.tiles),
        flawed_rows={row: bag.flaws[row].item() for row in np.flatnonzero(bag.flaws).tolist()},
        staining=bag.staining,
        inked_px=bag.inked.corners_px.tolist(),
        unreadable_px=bag.unreadable.corners_px.tolist(),
    )


@contextmanager
def _new_file(path: Path) -> Iterator[h5py.File]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as partial, h5py.File(partial, "w") as file:
        yield file


def _write_coords(file: h5py.File, name: str, bag: Bag, spec: FeatureSpec) -> None:
    bounds, pixel_size = bag.slide.bounds, bag.slide.pixel_size
    assert pixel_size is not None, "a slide with no pixel size has no tiles"
    tile_um = spec.slide_tile_um()
    file.create_dataset("coords", data=bag.tiles.corners_px).attrs.update(
        name=name,
        overlap=0,
        patch_size=spec.tile_px,
        patch_size_level0=bag.tiles.width_px,
        # Not rounded to an objective's power: TRIDENT derives the footprint from the ratio of these two.
        target_magnification=MPP_AT_1X * spec.tile_px / tile_um,
        level0_magnification=MPP_AT_1X * bag.tiles.width_px / tile_um,
        level0_width=bounds.x + bounds.width,
        level0_height=bounds.y + bounds.height,
        mpp=pixel_size.x_um,
    )
