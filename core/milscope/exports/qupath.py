"""GeoJSON as QuPath imports it: in pixels from the origin of the slide's bounds, y downwards."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import shapely
from pydantic_core import to_json

from milscope.analysis import Analysis
from milscope.exports.layers import find_layer, layer_values, list_layers
from milscope.exports.tables import TILES_PER_PIECE, pieces
from milscope.geometry import Tiles

Feature = dict[str, object]


def tiles_geojson(analysis: Analysis) -> Iterator[str]:
    """Every tile, with its class and the values of the layers as measurements."""
    return _collection(_tile_features(analysis))


def regions_geojson(analysis: Analysis) -> Iterator[str]:
    """One annotation for each patch of tiles that share a label and an edge. None without labels."""
    return _collection(_region_features(analysis) if analysis.tile_labels is not None else ())


def merge_tiles(tiles: Tiles) -> list[shapely.Polygon]:
    """The outlines of the tiles' union, largest first."""
    if not len(tiles):
        return []
    # Joining each row's runs first leaves the slow, general union far fewer shapes.
    x, y = tiles.corners_px[np.lexsort(tiles.corners_px.T)].T
    breaks = (np.diff(y) != 0) | (np.diff(x) > tiles.width_px)
    first, last = np.r_[True, breaks], np.r_[breaks, True]
    runs = shapely.box(x[first], y[first], x[last] + tiles.width_px, y[last] + tiles.height_px)
    outlines = shapely.get_parts(shapely.disjoint_subset_union_all(runs))
    outlines = shapely.orient_polygons(shapely.simplify(outlines, 0, preserve_topology=False))
    return list(outlines[np.argsort(-shapely.area(outlines), kind="stable")])


def _tile_features(analysis: Analysis) -> Iterator[Feature]:
    columns = {
        f"{layer.title} ({layer.unit})" if layer.kind == "attention" else layer.title: (
            layer_values(analysis, layer)[1].round(4)
        )
        for layer in list_layers(analysis.result)
        if layer.scale != "categories"
    }
    tiles, _ = layer_values(analysis, find_layer(analysis.result, "tiles"))
    tiles, classifications = tiles[: len(analysis.tiles)], _classifications(analysis)
    for piece in pieces(len(tiles)):
        rows = zip(*(values[piece].tolist() for values in columns.values()), strict=True)
        for index, ((x, y), row) in enumerate(zip(tiles.corners_px[piece].tolist(), rows, strict=True)):
            right, bottom = x + tiles.width_px, y + tiles.height_px
            properties: Feature = {"objectType": "tile", "measurements": dict(zip(columns, row, strict=True))}
            if analysis.tile_labels is not None:
                properties["classification"] = classifications[analysis.tile_labels[piece.start + index]]
            yield _polygon([[[x, y], [right, y], [right, bottom], [x, bottom], [x, y]]], properties)


def _region_features(analysis: Analysis) -> Iterator[Feature]:
    result = analysis.result
    tiles, labels = layer_values(analysis, find_layer(result, "label"))
    pixel_size = result.slide.pixel_size if result.tile_scores == "probability" else None
    for index, classification in enumerate(_classifications(analysis)):
        for outline in merge_tiles(tiles[labels == index]):
            properties: Feature = {"objectType": "annotation", "classification": classification}
            if pixel_size:
                area_mm2 = outline.area * pixel_size.x_um * pixel_size.y_um / 1e6
                properties["measurements"] = {"Area mm²": round(area_mm2, 6)}
            rings = (
                shapely.get_coordinates(ring).astype(int).tolist() for ring in shapely.get_rings(outline)
            )
            yield _polygon(list(rings), properties)


def _classifications(analysis: Analysis) -> list[Feature]:
    if analysis.tile_labels is None:
        return []
    return [{"name": stop.label, "color": stop.rgb} for stop in find_layer(analysis.result, "label").stops]


def _polygon(rings: list[list[list[int]]], properties: Feature) -> Feature:
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": properties,
    }


def _collection(features: Iterable[Feature]) -> Iterator[str]:
    yield '{"type":"FeatureCollection","features":[\n'
    lines, separator = (to_json(feature).decode() for feature in features), ""
    while piece := list(islice(lines, TILES_PER_PIECE)):
        yield separator + ",\n".join(piece)
        separator = ",\n"
    yield "\n]}\n"
