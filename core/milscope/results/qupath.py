"""GeoJSON as QuPath imports it: in pixels from the origin of the slide's bounds, y downwards."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from milscope.geometry import Tiles
from milscope.results.analysis import Analysis
from milscope.results.file_names import origin_of
from milscope.results.foci import find_foci, outline_of
from milscope.results.layers import (
    find_layer,
    from_bounds,
    layer_values,
    lesion_box,
    list_layers,
    not_assessed_tiles,
)
from milscope.results.scales import FLAW_STOPS
from milscope.results.tile_map import first_on_scale
from milscope.results.tile_tables import TILES_PER_PIECE, json_members, pieces
from milscope.schemas.assessment import CAUSES, Flaw
from milscope.schemas.result import Result
from milscope.schemas.slide import PixelSize

JsonObject = dict[str, object]
_LESION_CLASS = {"name": "Lesion box", "color": (213, 94, 0)}
_SUSPECT_CLASS = {"name": "Suspect place", "color": (86, 180, 233)}


def tiles_geojson(analysis: Analysis, slide_name: str | None = None) -> Iterator[str]:
    """Every tile, with its class and the values of the layers as measurements."""
    return _collection(_tile_features(analysis), origin_of(analysis.result, slide_name))


def regions_geojson(analysis: Analysis, slide_name: str | None = None) -> Iterator[str]:
    """One annotation for each focus of each class, each region that was not assessed, and each lesion."""
    features = chain(_region_features(analysis), _lesion_features(analysis.result))
    return _collection(features, origin_of(analysis.result, slide_name))


def _tile_features(analysis: Analysis) -> Iterator[JsonObject]:
    columns = {
        f"{layer.title} ({layer.unit})" if layer.unit != layer.kind else layer.title: (
            layer_values(analysis, layer)[1].round(4)
        )
        for layer in list_layers(analysis.result)
        if layer.scale != "categories"
    }
    tiles, (labels, classifications) = from_bounds(analysis.tiles, analysis.result), _labels(analysis)
    for piece in pieces(len(tiles)):
        rows = zip(*(values[piece].tolist() for values in (tiles.corners_px, *columns.values())), strict=True)
        for index, ((x, y), *row) in enumerate(rows, start=piece.start):
            right, bottom = x + tiles.width_px, y + tiles.height_px
            properties: JsonObject = {
                "objectType": "tile",
                "measurements": dict(zip(columns, row, strict=True)),
            }
            if analysis.flaws is not None and (flaw := Flaw(analysis.flaws[index])):
                properties |= {"measurements": {}, "classification": _flaw_class(flaw)}
            elif classifications:
                properties["classification"] = classifications[labels[index]]
            ring = [[x, y], [right, y], [right, bottom], [x, bottom], [x, y]]
            yield _feature({"type": "Polygon", "coordinates": [ring]}, properties)


def _region_features(analysis: Analysis) -> Iterator[JsonObject]:
    result = analysis.result
    pixel_size = result.slide.pixel_size if result.tile_scores == "probability" else None
    all_tiles = from_bounds(analysis.tiles, result)
    labels, classifications = _labels(analysis)
    for index, classification in enumerate(classifications):
        of_class = [each for each in analysis.maps if each.class_name == classification["name"]]
        scores = first_on_scale(of_class, "probability", "evidence")
        labelled = np.flatnonzero(labels == index)
        tiles = all_tiles[labelled]
        for focus in find_foci(tiles):
            measurements = {}
            if scores:
                values = scores.values[labelled[focus]].astype(float)
                measurements[f"Mean {scores.scale}"] = round(values.mean(), 4)
                measurements[f"Peak {scores.scale}"] = round(values.max(), 4)
            yield _region(tiles[focus], classification, measurements, pixel_size)
    for flaw, tiles in not_assessed_tiles(analysis).items():
        for focus in find_foci(tiles):
            yield _region(tiles[focus], _flaw_class(flaw), {}, result.slide.pixel_size)


def _lesion_features(result: Result) -> Iterator[JsonObject]:
    """The boxes have classes of their own, so that training never takes all of one for a lesion."""
    for number, lesion in enumerate(result.lesions or (), start=1):
        box = lesion_box(lesion, result)
        name = f"Box {number}: {lesion.label}" if lesion.is_likely else f"Place {number}: not a finding"
        properties: JsonObject = {
            "objectType": "annotation",
            "name": f"{name}, estimated {lesion.category}" if lesion.category else name,
            "classification": _LESION_CLASS if lesion.is_likely else _SUSPECT_CLASS,
            "measurements": {
                "Length mm": lesion.length_mm,
                "Lesion area mm²": lesion.area_mm2,
                "Probability": lesion.probability,
            },
        }
        outline = shapely.box(box.x, box.y, box.x + box.width, box.y + box.height)
        yield _feature(from_json(shapely.to_geojson(outline)), properties)


def _region(
    tiles: Tiles, classification: JsonObject, scores: dict[str, float], pixel_size: PixelSize | None
) -> JsonObject:
    outline = shapely.orient_polygons(shapely.simplify(outline_of(tiles), 0, preserve_topology=False))
    measurements = {"Tiles": len(tiles), **scores}
    if pixel_size:
        measurements["Area mm²"] = round(shapely.area(outline) * pixel_size.x_um * pixel_size.y_um / 1e6, 6)
    return _feature(
        from_json(shapely.to_geojson(outline)),
        {"objectType": "annotation", "classification": classification, "measurements": measurements},
    )


def _flaw_class(flaw: Flaw) -> JsonObject:
    """The QuPath class of tissue with this flaw. Its name has no colon, which would mark a subclass."""
    if flaw == Flaw.GLASS:
        return {"name": "Glass", "color": (255, 255, 255)}
    return {"name": f"Not assessed ({CAUSES[flaw]})", "color": FLAW_STOPS[flaw].rgb}


def _labels(analysis: Analysis) -> tuple[NDArray[np.int64], list[JsonObject]]:
    """Each tile's class as an index, and the classes as QuPath names them. Empty without a map of labels."""
    if not (labels := first_on_scale(analysis.maps, "label")):
        return np.empty(0, np.int64), []
    stops = find_layer(analysis.result, labels.name).stops
    return labels.values, [{"name": stop.label, "color": stop.rgb} for stop in stops]


def _feature(geometry: JsonObject, properties: JsonObject) -> JsonObject:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _collection(features: Iterable[JsonObject], origin: dict[str, str]) -> Iterator[str]:
    yield f'{{"type":"FeatureCollection",{json_members(origin)}"features":[\n'
    lines, separator = (to_json(feature).decode() for feature in features), ""
    while piece := list(islice(lines, TILES_PER_PIECE)):
        yield separator + ",\n".join(piece)
        separator = ",\n"
    yield "\n]}\n"
