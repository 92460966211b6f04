"""Turns features stored in format 1 into shards.

That format has `<key>.f32`, with one float32 row a tile, and `<key>.npz`, which says which rows are done.
Neither lists the tiles, and the key hashes that list. So a store is found only when its tiles are asked for:
all of a slide's tissue, or the same outline again.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from milscope.annotations.outline import Outline
from milscope.errors import MilscopeError
from milscope.geometry import Tiles
from milscope.progress import ignore_progress
from milscope.schemas.features import FeatureSpec
from milscope.slides.slide import Slide
from milscope.stored_features.folder import SlideFolder
from milscope.stored_features.shards import Features, FeatureStore, Rows
from milscope_pipelines.features.store.tile_plans import tissue_plan

_PIECE_ROWS = 256
_LARGEST_FEATURE = 1e9  # about two in five random floats are larger


def tiles_of_old_stores(
    folder: SlideFolder, slide: Slide, spec: FeatureSpec, outline: Outline | None
) -> list[Tiles]:
    """Return the lists of tiles that the slide's old stores may hold. Those had no partial tiles."""
    lists = []
    if any(folder.path.glob("*.f32")) or any(folder.path.glob("*.npz")):
        with suppress(MilscopeError):  # whole tiles hold no tissue, so nothing was stored for them
            plan = tissue_plan(folder, slide, spec, ignore_progress, as_in_first_release=True)
            lists.append(plan.tiles)
            if outline:
                lists.append(plan.within(outline, slide.info.bounds).tiles)
    return lists


def take_over(folder: SlideFolder, spec: FeatureSpec, tiles: Tiles, arithmetic: str) -> None:
    """Convert the old store of these tiles, if any. It is removed last, so a kill loses nothing."""
    recipe = (1, spec.model_dump_json(), tiles.width_px, tiles.height_px, arithmetic)
    key = hashlib.sha256(repr(recipe).encode() + tiles.corners_px.tobytes()).hexdigest()[:32]
    rows_path, index_path = folder.path / f"{key}.f32", folder.path / f"{key}.npz"
    if not (rows_path.exists() or index_path.exists()):
        return
    # With another revision, the old features came from pixels that were decoded wrongly.
    if not folder.decoding_revision and (old := _read_if_sound(rows_path, index_path, len(tiles))):
        features, pieces = old
        store = FeatureStore(folder, spec, tiles, arithmetic)
        for rows in pieces:
            store.write(rows, features[rows])
        store.checkpoint()
    index_path.unlink(missing_ok=True)
    rows_path.unlink(missing_ok=True)


def _read_if_sound(rows_path: Path, index_path: Path, tile_count: int) -> tuple[Features, list[Rows]] | None:
    """Return the features, and the rows that are done in pieces. With no checksum, their values must tell."""
    try:
        with index_path.open("rb") as file, np.load(file) as index:
            done, feature_count = index["done"], int(index["feature_count"])
        features = np.memmap(rows_path, np.float32, mode="r").reshape(-1, feature_count)
    except (BadZipFile, EOFError, KeyError, NotImplementedError, OSError, ValueError):
        return None
    rows = np.flatnonzero(done)
    if len(done) != tile_count or len(features) > tile_count or done[len(features) :].any():
        return None
    pieces = [rows[start : start + _PIECE_ROWS] for start in range(0, len(rows), _PIECE_ROWS)]
    return (features, pieces) if all(_look_computed(features[piece]) for piece in pieces) else None


def _look_computed(features: Features) -> bool:
    """A lost write leaves zeros, and stray bytes read as huge numbers or as none."""
    return bool(features.any(axis=1).all() and (np.abs(features) < _LARGEST_FEATURE).all())
