"""The maps that an analysis offers, and each one's value on each tile."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles
from milscope.results.analysis import Analysis
from milscope.results.scales import ATTENTION_STOPS, SCORE_STOPS, TILE_STOPS, Scale, Stop, class_stops
from milscope.schemas.base import Schema
from milscope.schemas.result import Result, TileScores

_SCORE_DESCRIPTIONS = {
    "probability": "The chance that each tile is {}, from that tile alone. Comparable between slides.",
    "evidence": "How much each tile speaks for {} in the slide classifier. Not a tile probability.",
}


class Layer(Schema):
    name: str
    title: str
    kind: Literal["probability", "evidence", "label", "attention", "tiles"]
    class_name: str | None = None
    branch: int | None = None
    unit: str = ""
    description: str
    scale: Scale
    stops: tuple[Stop, ...]


def list_layers(result: Result) -> list[Layer]:
    """The layer to show first comes first: that of the likeliest class but the negative one."""
    layers = []
    if scores := result.tile_scores:
        chances = result.probabilities
        ranked = sorted(chances, key=lambda name: (name == result.negative_class, -chances[name]))
        layers += [_score_layer(name, scores) for name in ranked]
        layers.append(_label_layer(result, scores))
    if result.branches:
        layers.append(_attention_layer(None))
        layers += [_attention_layer(branch.number) for branch in result.branches]
    return [*layers, _tiles_layer(result)]


def find_layer(result: Result, name: str) -> Layer:
    layers = {layer.name: layer for layer in list_layers(result)}
    if name not in layers:
        raise MilscopeError(
            ErrorCode.NOT_FOUND, f"This result has no layer {name!r}. It has: {', '.join(layers)}."
        )
    return layers[name]


def layer_values(analysis: Analysis, layer: Layer) -> tuple[Tiles, NDArray[np.float64]]:
    """The layer's tiles, placed from the origin of the slide's bounds, and their values in its unit."""
    tiles, result = analysis.tiles, analysis.result
    if layer.class_name is not None and analysis.tile_probabilities is not None:
        values = analysis.tile_probabilities[:, analysis.card.classes.index(layer.class_name)].astype(float)
    elif layer.kind == "label" and analysis.tile_labels is not None:
        values = analysis.tile_labels.astype(float)
    elif layer.kind == "attention":
        branches = analysis.attention[layer.branch - 1 : layer.branch] if layer.branch else analysis.attention
        values = branches.mean(axis=0, dtype=float) * len(tiles)
    else:
        unreadable = np.array(result.unreadable_tiles, dtype=np.int64).reshape(-1, 2)
        values = np.repeat([0.0, 1.0], [len(tiles), len(unreadable)])
        tiles = replace(tiles, corners_px=np.concatenate([tiles.corners_px, unreadable]))
    bounds = result.slide.bounds
    return replace(tiles, corners_px=tiles.corners_px - (bounds.x, bounds.y)), values


def _score_layer(class_name: str, scores: TileScores) -> Layer:
    return Layer(
        name=f"prob_{class_name}",
        title=f"Tile {scores}: {class_name}",
        kind=scores,
        class_name=class_name,
        unit=scores,
        description=_SCORE_DESCRIPTIONS[scores].format(class_name),
        scale="linear",
        stops=SCORE_STOPS,
    )


def _label_layer(result: Result, scores: TileScores) -> Layer:
    return Layer(
        name="label",
        title="Tile labels",
        kind="label",
        description=f"The class of each tile, by its {scores}.",
        scale="categories",
        stops=class_stops(list(result.probabilities), result.negative_class),
    )


def _attention_layer(branch: int | None) -> Layer:
    return Layer(
        name=f"attention_{branch}" if branch else "attention",
        title=f"Attention: branch {branch}" if branch else "Mean attention",
        kind="attention",
        branch=branch,
        unit="× even attention",
        description="Where the model looked, within this slide only. Attention is not evidence of disease.",
        scale="log",
        stops=ATTENTION_STOPS,
    )


def _tiles_layer(result: Result) -> Layer:
    return Layer(
        name="tiles",
        title="Tiles analysed",
        kind="tiles",
        description="Tissue outside these tiles had no part in the result.",
        scale="categories",
        stops=TILE_STOPS if result.unreadable_tiles else TILE_STOPS[:1],
    )
