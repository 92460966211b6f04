"""The stored features of a finished analysis, read a shard at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from milscope.errors import ErrorCode, MilscopeError
from milscope.results.analysis import Analysis
from milscope.schemas.result import Provenance
from milscope.storage.data_folder import DataFolder
from milscope.stored_features.folder import sound_files
from milscope.stored_features.shards import Features, Rows, TileFinder, open_shard

_TINY = 1e-12  # keeps a feature of all zeros from dividing by zero


@dataclass(frozen=True, eq=False)
class ResultFeatures:
    """Holds only the assessed tiles: a blurred tile is like other blurred tiles, whatever its tissue."""

    parts: list[tuple[Path, Rows, Rows]]  # a shard, which of its records, and the tile of each
    tile_count: int

    @classmethod
    def of(cls, analysis: Analysis, data: DataFolder) -> "ResultFeatures":
        """Find the features, and check them for damage. Raises `conflict` if any are missing."""
        finder, is_wanted = TileFinder(analysis.tiles), analysis.is_assessed.copy()
        if not is_wanted.any():
            raise MilscopeError(ErrorCode.CONFLICT, "No tile of this result was assessed.")
        parts = []
        for path in sound_files(*shard_location(analysis.result.provenance, data)):
            tiles = finder.find(open_shard(path)["corner_px"])
            records = np.flatnonzero((tiles >= 0) & is_wanted[tiles])
            is_wanted[tiles[records]] = False
            if len(records):
                parts.append((path, records, tiles[records]))
        if is_wanted.any():
            raise MilscopeError(
                ErrorCode.CONFLICT,
                "This result's features are no longer stored. Analyse the slide again with the same model.",
            )
        return cls(parts, len(analysis.tiles))

    def unit_vectors(self, chosen: Rows | None = None) -> Iterator[tuple[Rows, Features]]:
        """Yield some of the tiles, or of the chosen ones, with their features scaled to a length of 1."""
        for path, records, tiles in self.parts:
            kept = slice(None) if chosen is None else np.isin(tiles, chosen)
            features = open_shard(path)["features"][records[kept]]
            features /= lengths(features)[:, None]
            yield tiles[kept], features

    def cosines(self, direction: Features) -> Features:
        """The cosine of each tile's features with a unit vector. NaN for a tile that was not assessed."""
        values = np.full(self.tile_count, np.nan, np.float32)
        for path, records, tiles in self.parts:
            values[tiles] = shard_cosines(path, direction)[records]
        return values


def shard_location(provenance: Provenance, data: DataFolder) -> tuple[Path, str]:
    """The folder that holds a result's shards, and their key."""
    computation = provenance.computation
    if computation.stored_as and provenance.slide_sha256:
        return data.features(provenance.slide_sha256), computation.stored_as.key
    if computation.arithmetic == "imported":
        raise MilscopeError(
            ErrorCode.CONFLICT,
            "This result comes from a feature file, and milscope keeps no copy of those features. "
            "Analyse the slide itself to compare its tiles.",
        )
    raise MilscopeError(
        ErrorCode.CONFLICT,
        "An earlier release made this result, and did not record where its features are. "
        "Analyse the slide again: features that are still stored are reused.",
    )


def shard_cosines(path: Path, direction: Features) -> Features:
    features = open_shard(path)["features"]
    cosines: Features = np.vecdot(features, direction) / lengths(features)
    return cosines


def lengths(features: Features) -> Features:
    """The length of each vector on the last axis."""
    found: Features = np.sqrt(np.vecdot(features, features) + _TINY)
    return found
