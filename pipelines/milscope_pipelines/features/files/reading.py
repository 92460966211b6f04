"""Turns another tool's feature file, or one of milscope's own, into a bag."""

import hashlib
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from milscope.cohorts.feature_sources import FeatureSource, invalid_file
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import Computation
from milscope.schemas.slide import SlideInfo
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.files.identity import check_alike, identify
from milscope_pipelines.features.files.layouts import read_recorded
from milscope_pipelines.features.files.placement import place

_ROWS_AT_A_TIME = 4096


@dataclass(frozen=True)
class RowsInFile:
    """Features that stay in their file, which is open only while they are read."""

    source: FeatureSource
    dataset: str
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[np.float32]:
        with self.source.open() as group:
            return np.asarray(group[self.dataset][:], dtype=np.float32)


class FeatureFile:
    def __init__(self, source: FeatureSource, declared: FeatureOptions) -> None:
        self._source, self._declared = source, declared
        self._recorded = read_recorded(source)
        self.spec = identify(self._recorded, declared)
        self.width = self._recorded.shape[1]

    def check_like(self, other: "FeatureFile") -> None:
        check_alike(self._recorded, self._declared, other.spec, other.width)

    def check_fits(self, card: ModelCard) -> None:
        assert card.heads is not None, "a stored model has been fitted"
        check_alike(self._recorded, self._declared, card.features, card.heads.feature_width)

    def bag(self, attached: SlideInfo | None = None, *, needs_positions: bool = True) -> Bag:
        started = time.perf_counter()
        recorded = self._recorded
        slide, tiles, warnings = place(recorded, self.spec.tile_um, self._declared, attached, needs_positions)
        digest = self._checked_digest()
        slide_sha256 = recorded.origin.slide_sha256 if recorded.origin else None
        return Bag(
            slide=slide,
            tiles=tiles,
            features=RowsInFile(self._source, recorded.dataset, recorded.shape),
            content_sha256=slide_sha256 or digest,
            slide_sha256=slide_sha256,
            unreadable=tiles[:0],
            warnings=warnings,
            seconds={"opening": time.perf_counter() - started},
            computation=Computation(arithmetic="imported", exact_tiles=len(tiles), reused_tiles=len(tiles)),
            device="cpu",
        )

    def _checked_digest(self) -> str:
        """Of the values alone, so that a renamed file or a group of another file is still recognised."""
        digest = hashlib.sha256()
        with self._source.open() as group:
            for start in range(0, self._recorded.shape[0], _ROWS_AT_A_TIME):
                rows = group[self._recorded.dataset][start : start + _ROWS_AT_A_TIME].astype("<f4")
                if not np.isfinite(rows).all():
                    raise invalid_file(self._source.path, "Some features are not numbers. Extract it again.")
                digest.update(rows)
        return digest.hexdigest()
