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

TILES_PER_PIECE = 2000


def pieces(tile_count: int) -> Iterator[slice]:
    return (slice(start, start + TILES_PER_PIECE) for start in range(0, tile_count, TILES_PER_PIECE))


def tiles_csv(analysis: Analysis) -> Iterator[str]:
    """Level-0 positions and raw attention weights. What the model does not give is left empty."""
    classes, branch_count = analysis.card.classes, len(analysis.attention)
    header = ["x", "y", "size", "attention"]
    header += [f"attention_{number}" for number in range(1, branch_count + 1)]
    header += [f"prob_{name}" for name in classes]
    yield _csv_lines([[*header, "label"]])

    labels = [spreadsheet_text(name) for name in classes]
    for piece in pieces(len(analysis.tiles)):
        x, y = analysis.tiles.corners_px[piece].T.tolist()
        attention, empty = analysis.attention[:, piece], [""] * len(x)
        columns = [x, y, [analysis.tiles.width_px] * len(x)]
        columns += map(_digits, (attention.mean(axis=0), *attention)) if branch_count else [empty]
        if analysis.tile_probabilities is None or analysis.tile_labels is None:
            columns += [empty] * (len(classes) + 1)
        else:
            columns += map(_digits, analysis.tile_probabilities[piece].T)
            columns.append([labels[index] for index in analysis.tile_labels[piece].tolist()])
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


def _digits(values: NDArray[np.float32]) -> list[str]:
    return [f"{value:.7g}" for value in values.tolist()]


def _csv_lines(rows: list[list[str]] | list[tuple[object, ...]]) -> str:
    text = StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _json_list(values: NDArray[np.int64] | NDArray[np.float64]) -> str:
    return to_json(values.tolist()).decode()
