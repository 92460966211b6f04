"""Answers from a result's stored features. These run in a decoder process."""

from pathlib import Path

from milscope.storage.data_folder import DataFolder
from milscope.stored_features.answers import Likeness, SimilarTiles
from milscope.stored_features.likeness import Choice, StoredResult, likeness_on_slide, search_slides
from milscope_service.rendering.decoder_process import held_analysis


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
