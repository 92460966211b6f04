"""Tile features on disk, in immutable shards that are searched by a tile's corner.

A shard is a `.npy` file of records, one a tile, with the fields `corner_px` and `features`. It may hold any
tiles, so processes that fill one store need not agree on anything. Readers ignore other fields.
"""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import StoredAs
from milscope.stored_features.folder import SlideFolder

FEATURES_FORMAT_VERSION = 2
MAX_SHARD_BYTES = 8 * 2**20  # a shard is whole in memory while it is written or checked

Rows = NDArray[np.intp]
Features = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Features that stay on disk until asked for. No file is held open, so a cohort can hold thousands."""

    parts: list[tuple[Path, Rows, Rows]]  # a shard, which of its records, and the rows that they fill
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Features:
        features = np.empty(self.shape, dtype or np.float32)
        self.read_into(features)
        return features

    def read_into(self, features: Features) -> None:
        for path, records, rows in self.parts:
            stored = open_shard(path)["features"]
            features[rows] = stored if len(records) == len(stored) else stored[records]


class FeatureStore:
    """The features of these tiles, whichever process or outline they were first computed for."""

    def __init__(self, folder: SlideFolder, spec: FeatureSpec, tiles: Tiles, arithmetic: str) -> None:
        self._folder, self._tiles = folder, tiles
        self._key = folder.key(
            FEATURES_FORMAT_VERSION, spec.model_dump_json(), tiles.width_px, tiles.height_px, arithmetic
        )
        kind = hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:32]
        self.stored_as = StoredAs(key=self._key, kind=kind)
        self._finder = TileFinder(tiles)
        self._shards: dict[Path, tuple[Rows, Rows]] = {}  # the records in use, and the tile of each
        self._unsaved: list[tuple[Rows, Features]] = []
        self._unsaved_bytes = self._feature_count = 0
        self.done = np.zeros(len(tiles), dtype=bool)
        self._find_new_shards()
        self.was_stored = self.done.copy()

    def write(self, rows: Rows, features: Features) -> None:
        """Take the features of these tiles. They are stored by the next checkpoint at the latest."""
        self._unsaved.append((rows, features))
        self._unsaved_bytes += features.nbytes
        if self._unsaved_bytes >= MAX_SHARD_BYTES:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Store what was written as one shard, less the tiles that another process has stored meanwhile."""
        if not self._unsaved:
            return
        rows, features = map(np.concatenate, zip(*self._unsaved, strict=True))
        self._unsaved, self._unsaved_bytes = [], 0
        self._find_new_shards()
        if (is_new := ~self.done[rows]).any():
            data = _shard_bytes(self._tiles[rows[is_new]], features[is_new])
            self._use(self._folder.add(self._key, ".npy", data))

    def rows(self, chosen: Rows | None = None) -> StoredRows:
        """Return the features of the chosen tiles, which must be done, or else of all that are done."""
        chosen = np.flatnonzero(self.done) if chosen is None else chosen
        row_of_tile = np.full(len(self.done), -1)
        row_of_tile[chosen] = np.arange(len(chosen))
        parts = []
        for path, (records, tiles) in self._shards.items():
            rows = row_of_tile[tiles]
            if (is_chosen := rows >= 0).any():
                parts.append((path, records[is_chosen], rows[is_chosen]))
        return StoredRows(parts, (len(chosen), self._feature_count))

    def _find_new_shards(self) -> None:
        for path in self._folder.sound_files(self._key, known=self._shards):
            self._use(path)

    def _use(self, path: Path) -> None:
        shard = open_shard(path)
        tiles = self._finder.find(shard["corner_px"])
        records = np.flatnonzero((tiles >= 0) & ~self.done[tiles])
        self._shards[path] = records, tiles[records]
        self.done[tiles[records]] = True
        self._feature_count = shard["features"].shape[1]


class TileFinder:
    def __init__(self, tiles: Tiles) -> None:
        numbers = _as_numbers(tiles.corners_px)
        self._order = np.argsort(numbers)
        self._sorted = numbers[self._order]

    def find(self, corners_px: NDArray[np.int64]) -> Rows:
        """Return the index of the tile at each corner, or -1."""
        numbers = _as_numbers(corners_px)
        nearest = np.searchsorted(self._sorted, numbers).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[nearest] == numbers, self._order[nearest], -1)


def _as_numbers(corners_px: NDArray[np.int64]) -> NDArray[np.int64]:
    return corners_px[:, 1] * 2**32 + corners_px[:, 0]


def _shard_bytes(tiles: Tiles, features: Features) -> memoryview:
    records = np.empty(len(tiles), [("corner_px", "<i8", (2,)), ("features", "<f4", features.shape[1:])])
    records["corner_px"], records["features"] = tiles.corners_px, features
    file = io.BytesIO()
    np.save(file, records)
    return file.getbuffer()


def open_shard(path: Path) -> NDArray[Any]:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (FileNotFoundError, EOFError, ValueError) as error:
        raise MilscopeError(
            ErrorCode.CONFLICT,
            "Stored features were removed or damaged while in use. Try again, and they are computed anew.",
        ) from error
