"""The tiles' numbers as text, a piece at a time, so that half a million tiles need little memory."""

import csv
import json
from collections.abc import Iterator
from io import StringIO

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from milscope.results.analysis import Analysis
from milscope.results.layers import find_layer, layer_values, list_layers
from milscope.results.summary_csv import spreadsheet_text
from milscope.results.tile_map import TileMap

TILES_PER_PIECE = 2000


def pieces(tile_count: int) -> Iterator[slice]:
    return (slice(start, start + TILES_PER_PIECE) for start in range(0, tile_count, TILES_PER_PIECE))


def tiles_csv(analysis: Analysis) -> Iterator[str]:
    """Level-0 positions and each map's raw values. What is not known, or not computed, is left empty."""
    maps, classes = {tile_map.name: tile_map for tile_map in analysis.maps}, analysis.card.classes
    # These columns are there with any model, and in this order. Other maps follow them.
    usual = ["attention", *(name for name, tile_map in maps.items() if tile_map.scale == "attention")]
    usual += [*(f"prob_{name}" for name in classes), "label"]
    names = list(dict.fromkeys([*usual, *maps]))
    yield _csv_lines([["x", "y", "size", *names]])

    labels = [spreadsheet_text(name) for name in classes]
    for piece in pieces(len(analysis.tiles)):
        x, y = analysis.tiles.corners_px[piece].T.tolist()
        empty = [""] * len(x)
        columns = [x, y, [analysis.tiles.width_px] * len(x)] if analysis.result.has_positions else [empty] * 3
        columns += [_cells(maps[name], piece, labels) if name in maps else empty for name in names]
        yield _csv_lines(list(zip(*columns, strict=True)))


def tiles_json(analysis: Analysis) -> Iterator[str]:
    """Columns for a viewer that draws the layers itself: positions from the bounds, values in their units."""
    count = len(analysis.tiles)
    tiles, _ = layer_values(analysis, find_layer(analysis.result, "tiles"))
    x, y = tiles.corners_px.T
    yield f'{{"count":{count},"width":{tiles.width_px},"height":{tiles.height_px},'
    yield f'"unreadable":{{"x":{_json_list(x[count:])},"y":{_json_list(y[count:])}}},'
    yield f'"x":{_json_list(x[:count])},"y":{_json_list(y[:count])},"values":{{'
    layers = [layer for layer in list_layers(analysis.result) if layer.kind != "tiles"]
    for index, layer in enumerate(layers):
        _, values = layer_values(analysis, layer)
        column = values.astype(np.int64) if layer.scale == "categories" else values.round(4)
        yield f"{',' if index else ''}{json.dumps(layer.name)}:{_json_list(column)}"
    yield "}}"


def _cells(tile_map: TileMap, piece: slice, labels: list[str]) -> list[str]:
    values = tile_map.values[piece].tolist()
    return [labels[index] for index in values] if tile_map.scale == "label" else [f"{v:.7g}" for v in values]


def _csv_lines(rows: list[list[str]] | list[tuple[object, ...]]) -> str:
    text = StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _json_list(values: NDArray[np.int64] | NDArray[np.float64]) -> str:
    return to_json(values.tolist()).decode()
