"""What `milscope.predict` and `milscope.embed` return."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from milscope.errors import MilscopeError
from milscope.results.analysis import Analysis
from milscope.results.tile_tables import read_tiles_csv, tiles_csv
from milscope.schemas.base import Notice
from milscope.schemas.result import Result
from milscope_pipelines.arguments import as_path
from milscope_pipelines.features.bag import Bag

if TYPE_CHECKING:
    import pandas as pd


class SlideAnalysis:
    """One slide's result, and the numbers of its tiles."""

    def __init__(self, analysis: Analysis) -> None:
        self.result: Result = analysis.result
        self._analysis = analysis

    @cached_property
    def tiles(self) -> "pd.DataFrame":
        """One row for each tile, with the columns of tiles.csv."""
        return read_tiles_csv("".join(tiles_csv(self._analysis)).encode())

    def __repr__(self) -> str:
        result = self.result
        return (
            f"<SlideAnalysis: {result.prediction or 'no call'}, {result.figures}, {result.tile_count} tiles>"
        )


class SlideEmbedding:
    """One slide's tile features."""

    def __init__(self, bag: Bag, file: Path | None) -> None:
        self.file = file  # the feature file, if one was asked for
        # (tiles, 2): x and y at level 0. None for patches whose names give no positions.
        self.corners_px: NDArray[np.int64] | None = bag.tiles.corners_px if bag.tiles.has_positions else None
        self.tile_count = len(bag.tiles)
        self.warnings: list[Notice] = bag.warnings
        self._stored_features = bag.features

    @cached_property
    def features(self) -> NDArray[np.float32]:
        """(tiles, features). They are read from the data folder on first use."""
        return np.asarray(self._stored_features)

    def __repr__(self) -> str:
        return f"<SlideEmbedding: {self.tile_count} tiles>"


@dataclass(frozen=True)
class _SlideOutcome:
    name: str
    path: Path
    error: MilscopeError | None = None


@dataclass(frozen=True)
class PredictOutcome(_SlideOutcome):
    """One slide of several. It has an `analysis` or an `error`."""

    analysis: SlideAnalysis | None = None

    @property
    def result(self) -> Result | None:
        return self.analysis.result if self.analysis else None


@dataclass(frozen=True)
class EmbedOutcome(_SlideOutcome):
    """One slide of several. It has an `embedding` or an `error`."""

    embedding: SlideEmbedding | None = None


SlideOutcome = TypeVar("SlideOutcome", bound=_SlideOutcome)


def only_outcome(given: object, outcomes: Sequence[SlideOutcome]) -> SlideOutcome | None:
    """If the caller gave the path of one slide, return its outcome or raise its error."""
    if not isinstance(given, str | os.PathLike) or [one.path for one in outcomes] != [as_path(given)]:
        return None
    if outcomes[0].error:
        raise outcomes[0].error
    return outcomes[0]
