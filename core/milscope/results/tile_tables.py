"""tiles.csv and tiles.json. They are written in pieces, so that half a million tiles need little memory."""

import csv
import json
from collections.abc import Iterator, Mapping
from io import BytesIO, StringIO
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from milscope.geometry import Tiles
from milscope.results.analysis import Analysis
from milscope.results.file_names import origin_of
from milscope.results.layers import (
    from_bounds,
    layer_values,
    list_layers,
    not_assessed_tiles,
    strongest_tiles,
)
from milscope.results.summary_csv import spreadsheet_text
from milscope.results.tile_map import NO_LABEL, TileMap
from milscope.schemas.assessment import CAUSES, Flaw

if TYPE_CHECKING:
    import pandas as pd

TILES_PER_PIECE = 2000
_ASSESSMENTS = {Flaw.NONE: "assessed", Flaw.GLASS: "glass", **CAUSES}


def pieces(tile_count: int) -> Iterator[slice]:
    return (slice(start, start + TILES_PER_PIECE) for start in range(0, tile_count, TILES_PER_PIECE))


def tiles_csv(analysis: Analysis, slide_name: str | None = None) -> Iterator[str]:
    """Level-0 positions and each map's raw values. What is not known, or not computed, is left empty.

    With `slide_name`, each row ends in the names of the slide and the model.
    """
    origin = origin_of(analysis.result, slide_name)
    maps, classes = {tile_map.name: tile_map for tile_map in analysis.maps}, analysis.card.classes
    # These columns are there with any model, and in this order. Other maps follow them.
    usual = ["attention", *(name for name, tile_map in maps.items() if tile_map.scale == "attention")]
    usual += [*(f"prob_{name}" for name in classes), "label"]
    names = list(dict.fromkeys([*usual, *maps]))
    yield _csv_lines(
        [["x", "y", "size", *names, *([] if analysis.flaws is None else ["assessment"]), *origin]]
    )

    labels = {NO_LABEL: ""} | {index: spreadsheet_text(name) for index, name in enumerate(classes)}
    for piece in pieces(len(analysis.tiles)):
        x, y = analysis.tiles.corners_px[piece].T.tolist()
        empty = [""] * len(x)
        columns = [x, y, [analysis.tiles.width_px] * len(x)] if analysis.result.has_positions else [empty] * 3
        columns += [_cells(maps[name], piece, labels) if name in maps else empty for name in names]
        if analysis.flaws is not None:
            columns.append([_ASSESSMENTS[flaw] for flaw in analysis.flaws[piece].tolist()])
        columns += [[spreadsheet_text(name)] * len(x) for name in origin.values()]
        yield _csv_lines(list(zip(*columns, strict=True)))


def tiles_json(analysis: Analysis, slide_name: str | None = None) -> Iterator[str]:
    """Columns for a viewer that draws the layers itself: positions from the bounds, values in their units."""
    tiles = from_bounds(analysis.tiles, analysis.result)
    missed = {CAUSES[flaw]: _positions(each) for flaw, each in not_assessed_tiles(analysis).items()}
    unreadable = missed.get("unreadable", _positions(tiles[:0]))
    yield f'{{"count":{len(tiles)},"width":{tiles.width_px},"height":{tiles.height_px},'
    yield json_members(origin_of(analysis.result, slide_name))
    yield f'"unreadable":{to_json(unreadable).decode()},"not_assessed":{to_json(missed).decode()},'
    if analysis.flaws is not None and analysis.flaws.any():
        yield f'"flaws":{_json_list(analysis.flaws)},'
    yield f'"x":{_json_list(tiles.corners_px[:, 0])},"y":{_json_list(tiles.corners_px[:, 1])},"values":{{'
    layers = [layer for layer in list_layers(analysis.result) if layer.kind != "tiles"]
    for index, layer in enumerate(layers):
        _, values = layer_values(analysis, layer)
        column = values.astype(np.int64) if layer.scale == "categories" else values.round(4)
        yield f"{',' if index else ''}{json.dumps(layer.name)}:{_json_list(column)}"
    ranked = [layer for layer in layers if layer.scale != "categories"]
    strongest = {layer.name: strongest_tiles(analysis, layer).tolist() for layer in ranked}
    yield f'}},"strongest":{json.dumps(strongest)}}}'


def json_members(members: Mapping[str, object]) -> str:
    """Members to write into an open JSON object, each followed by a comma."""
    return "".join(f"{json.dumps(name)}:{json.dumps(value)}," for name, value in members.items())


def _positions(tiles: Tiles) -> dict[str, list[int]]:
    return dict(zip("xy", tiles.corners_px.T.tolist(), strict=True))


def _cells(tile_map: TileMap, piece: slice, labels: dict[int, str]) -> list[str]:
    values = tile_map.values[piece].tolist()
    # Nine digits tell any two float32 values apart. With fewer, scores near 1 would tie.
    return [labels[index] for index in values] if tile_map.scale == "label" else [f"{v:.9g}" for v in values]


def _csv_lines(rows: list[list[str]] | list[tuple[object, ...]]) -> str:
    text = StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _json_list(values: NDArray[Any]) -> str:
    return to_json(values.tolist()).decode()


def read_tiles_csv(content: bytes) -> "pd.DataFrame":
    """Return one row for each tile, with `label` as a categorical column of the model's classes."""
    import pandas as pd

    # A class may be called "1" or "None".
    frame = pd.read_csv(BytesIO(content), dtype={"label": str}, keep_default_na=False, na_values=[""])
    frame = frame.drop(columns=["slide", "model"], errors="ignore")  # only a download has them
    classes = [column.removeprefix("prob_") for column in frame.columns if column.startswith("prob_")]
    labels = frame["label"].map({spreadsheet_text(name): name for name in classes})
    return frame.assign(label=pd.Categorical(labels, classes))
