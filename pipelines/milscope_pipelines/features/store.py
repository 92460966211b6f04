"""Features on disk, named by all that determines them, and filled a batch at a time.

`<key>.f32` holds one float32 row a tile. `<key>.npz` says which rows are done, and is replaced only
after those rows have reached the disk. Two workers may fill one store: they write the same numbers.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike, NDArray

from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.storage.atomic import atomic_file, naming_a_full_disk

FEATURES_FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class StoredRows:
    """The finished rows. It holds no file open, so that a cohort can hold thousands."""

    path: Path
    rows: NDArray[np.intp]
    feature_count: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.feature_count

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[np.float32]:
        stored = np.memmap(self.path, np.float32, mode="c", shape=(self.rows[-1] + 1, self.feature_count))
        return np.array(stored if len(stored) == len(self.rows) else stored[self.rows], dtype, copy=copy)


class FeatureStore:
    def __init__(self, folder: Path, spec: FeatureSpec, tiles: Tiles, arithmetic: str) -> None:
        recipe = (
            FEATURES_FORMAT_VERSION,
            spec.model_dump_json(),
            tiles.width_px,
            tiles.height_px,
            arithmetic,
        )
        key = hashlib.sha256(repr(recipe).encode() + tiles.corners_px.tobytes()).hexdigest()[:32]
        self._rows_path = folder / f"{key}.f32"
        self._index_path = folder / f"{key}.npz"
        self.done = np.zeros(len(tiles), dtype=bool)
        self._feature_count = 0
        if self._index_path.exists() and self._rows_path.exists():
            with np.load(self._index_path) as index:
                self.done, self._feature_count = index["done"], int(index["feature_count"])
        self.reused_count = int(self.done.sum())

    def write(self, rows: NDArray[np.intp], features: NDArray[np.float32]) -> None:
        self._feature_count = features.shape[1]
        with (
            naming_a_full_disk(),
            os.fdopen(os.open(self._rows_path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file,
        ):
            for row, values in zip(rows.tolist(), features, strict=True):
                file.seek(row * values.nbytes)
                file.write(values.data)
        self.done[rows] = True

    def checkpoint(self) -> None:
        if not self.done.any():
            return
        with atomic_file(self._index_path) as partial, self._rows_path.open("rb") as rows:
            os.fsync(rows.fileno())
            np.savez(partial, done=self.done, feature_count=self._feature_count)

    def rows(self) -> StoredRows:
        return StoredRows(self._rows_path, np.flatnonzero(self.done), self._feature_count)
