"""Stored features, and beside them the measures of the same tiles' pixels."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from milscope.checked_tiles import Flaws
from milscope.geometry import Tiles
from milscope.progress import ReportProgress
from milscope.schemas.assessment import Staining
from milscope.schemas.features import FeatureSpec
from milscope.stored_features.folder import SlideFolder
from milscope.stored_features.shards import FeatureStore, Rows, StoredRows
from milscope_pipelines.features.embedding.batches import ReadBatch
from milscope_pipelines.features.embedding.pixel_checks import (
    FOCUS_PIXEL_UM,
    MEASURES_VERSION,
    Measures,
    find_flaws,
    find_staining,
    measure_tiles,
)
from milscope_pipelines.features.embedding.streaming import Compute, store_tiles
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.cuda import beside_the_encoder
from milscope_pipelines.features.engines.engine import Engine


class CheckedStore(FeatureStore):
    """The measures have shards of their own, so features that came without them need no encoder."""

    def __init__(
        self, folder: SlideFolder, spec: FeatureSpec, tiles: Tiles, arithmetic: str, tile_um: float | None
    ) -> None:
        super().__init__(folder, spec, tiles, arithmetic)
        self._pixel_um = tile_um / spec.uncropped_px if tile_um else FOCUS_PIXEL_UM
        self._scan_pixel_um = self._pixel_um * spec.uncropped_px / min(tiles.width_px, tiles.height_px)
        kind = f"{arithmetic}, pixel measures {MEASURES_VERSION} at {self._pixel_um}"
        self._measures = FeatureStore(folder, spec, tiles, kind)

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        """Which tiles have both their features and their measures."""
        return self.done & self._measures.done

    def add_missing(
        self,
        rows: Rows,
        reader_of: Callable[[Rows], ReadBatch],
        engine: Engine,
        cores: CoreShare,
        stage: str,
        report: ReportProgress,
    ) -> None:
        """Embed and measure those of these tiles that lack it. However this ends, what was done is kept."""

        def fill(missing: Rows, work: dict[FeatureStore, Compute], stage: str) -> None:
            if len(missing):
                store_tiles(work, missing, reader_of(missing), engine.batch_size, cores, stage, report)

        unmeasured = rows[self.done[rows] & ~self._measures.done[rows]]
        fill(rows[~self.done[rows]], {self._measures: self._measure, self: engine.encode}, stage)
        fill(unmeasured, {self._measures: self._measure}, "checking tiles")

    def complete_rows(self) -> StoredRows:
        return self.rows(np.flatnonzero(self.is_complete))

    def findings(self, tiles: Tiles, may_be_glass: bool = False) -> tuple[Flaws, Staining]:
        """Return the flaw of each complete tile, and their staining. `tiles` says where those lie."""
        measures = np.asarray(self._measures.rows(np.flatnonzero(self.is_complete)))
        flaws = find_flaws(measures, tiles, may_be_glass)
        return flaws, find_staining(measures, flaws)

    def _measure(self, pixels: Tensor) -> Measures:
        with beside_the_encoder(pixels.device):
            return measure_tiles(pixels, self._pixel_um, self._scan_pixel_um)
