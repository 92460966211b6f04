"""Answers from a result's stored features. These run in a decoder process."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from milscope.errors import ErrorCode, MilscopeError
from milscope.results.analysis import Analysis
from milscope.results.layers import Layer, find_layer
from milscope.results.tile_map import TileMap
from milscope.storage.data_folder import DataFolder
from milscope.stored_features.answers import Likeness, SimilarTiles
from milscope.stored_features.likeness import Choice, StoredResult, likeness_on_slide, search_slides
from milscope_service.rendering.decoder_process import held_analysis

CHOOSE_ONE = "Give one of `tile`, `focus`, `lesion` and `region`."


@dataclass(frozen=True)
class ShownLayer:
    """A layer as the viewer shows it: one of the result's own, or one that is computed on request."""

    name: str
    threshold: float
    choice: Choice | None  # what the layer `likeness` compares with
    data_root: Path

    def of(self, analysis: Analysis) -> tuple[Analysis, Layer]:
        """Return the layer, and the analysis with its values."""
        layer, values = self._computed(analysis)
        if layer is None:
            return analysis, find_layer(analysis.result, self.name).above(self.threshold)
        added = TileMap(layer.name, "evidence", np.nan_to_num(np.array(values, float)), layer.title)
        return replace(analysis, maps=[*analysis.maps, added]), layer.above(self.threshold)

    def _computed(self, analysis: Analysis) -> tuple[Layer | None, object]:
        if self.name == "likeness":
            if self.choice is None:
                raise MilscopeError(ErrorCode.INVALID_INPUT, CHOOSE_ONE)
            found = likeness_on_slide(analysis, self.choice, DataFolder(self.data_root), limit=1)
            return found.layer, found.values
        if self.name == "leading_branch":
            from milscope.stored_features.feature_map import leading_branches  # slow to import

            return leading_branches(analysis)
        return None, None


def likeness(folder: Path, choice: Choice, data: DataFolder, limit: int) -> Likeness:
    return likeness_on_slide(held_analysis(folder), choice, data, limit)


def similar_tiles(
    folder: Path,
    choice: Choice,
    data: DataFolder,
    slides: list[list[StoredResult]],
    limit: int,
    per_slide: int,
) -> SimilarTiles:
    return search_slides(held_analysis(folder), choice, data, slides, limit, per_slide)


def map_json(folder: Path, data_root: Path) -> bytes:
    from milscope.stored_features.feature_map import feature_map  # scikit-learn takes a second to import

    return feature_map(held_analysis(folder), DataFolder(data_root)).model_dump_json().encode()
