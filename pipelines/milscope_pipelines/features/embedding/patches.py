"""Embeds a folder of patches. Every patch is a tile: no tissue is looked for."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from milscope.cohorts.patch_folders import PatchFolder
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles, commonest_step
from milscope.progress import ReportProgress, Stopwatch
from milscope.schemas.base import Notice
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import Computation
from milscope.schemas.slide import PixelSize, SlideInfo
from milscope.slides.damage import check_damage
from milscope.slides.digest import state_on_disk
from milscope.slides.opening import open_slide
from milscope.slides.slide import Pixels
from milscope.slides.tile_reader import TileReader
from milscope.storage.data_folder import DataFolder
from milscope.storage.scratch import holding_features
from milscope.stored_features.folder import SlideFolder
from milscope.stored_features.shards import Rows
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.embedding.batches import ReadBatch, resized_batches
from milscope_pipelines.features.embedding.streaming import CheckedStore
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.engine import Engine
from milscope_pipelines.features.files.placement import Placement, extent, without_positions


@dataclass(frozen=True)
class PatchEmbedder:
    spec: FeatureSpec
    engine: Engine
    cores: CoreShare
    data_folder: DataFolder
    device: str

    def embed(self, patches: PatchFolder, expected_sha256: str | None, report: ReportProgress) -> Bag:
        """Compute the features that are not stored yet. Raises `conflict` if a patch changes meanwhile."""
        stopwatch = Stopwatch()
        report("opening", 0, 1)
        state, digest = _state(patches), patches.sha256()

        def check_unchanged() -> None:
            if _state(patches) != state or expected_sha256 not in (None, digest):
                message = "The patches changed while they were in use. Try again once nothing writes to them."
                raise MilscopeError(ErrorCode.CONFLICT, message)

        check_unchanged()
        stopwatch.lap("opening")
        with holding_features(self.data_folder, [digest]):
            store = self._filled_store(
                patches, SlideFolder(self.data_folder.features(digest), 0, check_unchanged), report
            )
        stopwatch.lap("embedding")
        slide, tiles, warnings = _place(patches, self.spec.tile_um)
        left_out = [
            file.name for file, is_done in zip(patches.files, store.is_complete, strict=True) if not is_done
        ]
        flaws, staining = store.findings(tiles[store.is_complete])
        return Bag(
            slide=slide,
            tiles=tiles[store.is_complete],
            features=store.complete_rows(),
            content_sha256=digest,
            slide_sha256=None,
            unreadable=tiles[~store.is_complete] if tiles.has_positions else tiles[:0],
            warnings=[*warnings, *_check_left_out(left_out, patches)],
            seconds=stopwatch.seconds,
            computation=Computation(
                arithmetic=self.engine.arithmetic,
                exact_tiles=int(store.is_complete.sum()),
                reused_tiles=int(store.was_stored.sum()),
            ),
            device=self.device,
            patch_numbers=np.flatnonzero(store.is_complete),
            flaws=flaws,
            staining=staining,
        )

    def _filled_store(
        self, patches: PatchFolder, folder: SlideFolder, report: ReportProgress
    ) -> CheckedStore:
        # A patch is stored under its place among the names. Its size on the glass changes no feature.
        places = np.arange(len(patches.files))
        in_a_row = Tiles(np.column_stack([places, np.zeros_like(places)]), patches.side_px, patches.side_px)
        spec = self.spec.model_copy(update={"tile_um": None})
        store = CheckedStore(folder, spec, in_a_row, self.engine.arithmetic, self.spec.tile_um)

        def reader_of(missing: Rows) -> ReadBatch:
            return resized_batches(lambda at: read_patch(patches.files[missing[at]], patches.side_px), spec)

        store.add_missing(places, reader_of, self.engine, self.cores, "embedding", report)
        return store


def _state(patches: PatchFolder) -> str | None:
    try:
        return state_on_disk(patches.files)
    except OSError:
        return None


def read_patch(path: Path, side_px: int) -> Pixels | None:
    """Decode a patch as a slide would be. One of another size would be stretched, and is left out."""
    try:
        with open_slide(path) as image:
            if (image.info.bounds.width, image.info.bounds.height) != (side_px, side_px):
                return None
            return TileReader(image, Tiles(np.zeros((1, 2), np.int64), side_px, side_px), side_px).read(0)
    except MilscopeError:
        return None


def _check_left_out(names: list[str], patches: PatchFolder) -> list[Notice]:
    if not names:
        return []
    cause = (
        f"{len(names):,} of {len(patches.files):,} patches, such as {names[0]}, are damaged or are not "
        f"brightfield images of {patches.side_px} × {patches.side_px} px"
    )
    try:
        check_damage(len(names), len(patches.files))
    except MilscopeError as error:
        raise MilscopeError(error.code, f"{cause}. Cut them again, or remove them.") from error
    return [Notice(code="unreadable_tiles", message=f"{cause}. They were left out.")]


def _place(patches: PatchFolder, tile_um: float | None) -> Placement:
    """Use the names' x and y where it is clear what they count: patches, or a slide's pixels."""
    corners, side_px = patches.named_corners(), patches.side_px
    step = None if corners is None else commonest_step(corners)
    if corners is None or tile_um is None:
        return without_positions(len(patches.files))
    if width_px := patches.named_width_px():
        tiles = Tiles(corners, width_px, width_px)
    elif step and step.length == 1:
        tiles = Tiles(corners * side_px, side_px, side_px)
    elif step and (step.length == side_px or (step.length > side_px and step.is_certain)):
        tiles = Tiles(corners, int(step.length), int(step.length))
    else:  # they overlap, or are too few to tell
        return without_positions(len(patches.files))
    pixel_um = tile_um / tiles.width_px
    pixel_size = PixelSize(x_um=pixel_um, y_um=pixel_um, source="user")
    return Placement(SlideInfo(format="patches", bounds=extent(tiles), pixel_size=pixel_size), tiles, [])
