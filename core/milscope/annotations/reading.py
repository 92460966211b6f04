"""Reads annotations from the GeoJSON of any version of QuPath, and from ASAP's and ImageScope's XML."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from defusedxml import ElementTree
from pydantic import TypeAdapter, ValidationError

from milscope.annotations.annotation import Annotation, Polygon
from milscope.errors import ErrorCode, MilscopeError

ANNOTATION_SUFFIXES = (".xml", ".geojson", ".json")
# QuPath 0.2 gives an object's kind as its id, 0.3 as object_type, and later versions as objectType.
_DETECTION = re.compile(r"(path)?(detection|cell|tile)(object)?", re.IGNORECASE)
_TMA_CORE = re.compile(r"tma_?core(object)?", re.IGNORECASE)
_CLASS_KEYS = ("classification", "class", "classname", "label")
_EXCLUDES_IF = {"exclude": True, "excluded": True, "ignore": True, "include": False}
_YES_OR_NO = TypeAdapter(bool)
# By ImageScope's types: a rectangle and an ellipse, within a box of side 1; and arrows, rulers and counters.
_IMAGESCOPE_BOXED_SHAPES: dict[str, list[tuple[float, float]]] = {
    "1": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "2": [((1 + math.cos(k * math.tau / 64)) / 2, (1 + math.sin(k * math.tau / 64)) / 2) for k in range(64)],
}
_IMAGESCOPE_LINES = ("3", "4", "5")


def read_annotations(content: str | bytes, source: str) -> list[Annotation]:
    """The regions in a file, without its points and lines. `source` names the file in a message."""
    with refusing_malformed(f"{source} is neither CAMELYON XML nor QuPath GeoJSON"):
        data = content.encode() if isinstance(content, str) else content
        if re.match(rb"\W{0,200}?<", data):
            return list(_from_xml(data))
        return list(filter(None, map(annotation_of, geojson_features(json.loads(data)))))


@contextmanager
def refusing_malformed(refusal: str) -> Iterator[None]:
    """Turn any fault in a file's structure into this refusal, with its cause."""
    try:
        yield
    except (ValueError, SyntaxError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"{refusal} ({_cause(error)}). Export it again, as polygons in level-0 pixels.",
        ) from error


def geojson_features(node: Any) -> Iterator[dict[str, Any]]:
    """Every feature of a GeoJSON document. One that QuPath nested in another follows it."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from geojson_features(child)
        return
    feature = node if node["type"] == "Feature" else {"geometry": node}
    given = feature.get("properties")
    properties = given if isinstance(given, dict) else {}
    own = {key: value for key, value in properties.items() if _plain_key(key) != "childobjects"}
    yield feature | {"properties": own}
    yield from geojson_features(_plain_keys(properties).get("childobjects") or [])


def annotation_of(feature: dict[str, Any]) -> Annotation | None:
    """None for a point or a line."""
    if not (polygons := list(_polygons(feature["geometry"]))):
        return None
    properties = _plain_keys(feature["properties"])
    kind = str(properties.get("objecttype") or feature.get("id"))
    return Annotation(
        polygons=polygons,
        class_name=_class_name(properties) or ("TMA core" if _TMA_CORE.fullmatch(kind) else ""),
        name=str(properties.get("name") or "").strip(),
        exclude=_exclude_property(_plain_keys(properties.get("metadata")) | properties),
        is_detection=bool(_DETECTION.fullmatch(kind)) or "nucleusGeometry" in feature,
    )


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "a polygon needs three points or more, each of two numbers"
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]


def _from_xml(data: bytes) -> Iterator[Annotation]:
    root: Any = ElementTree.fromstring(data)
    if root.tag == "ASAP_Annotations":
        return _from_asap(root)
    if root.find("Annotation/Regions") is not None:
        return _from_imagescope(root)
    raise ValueError(f"its root is {root.tag}, not ASAP_Annotations, and it has no layer of ImageScope's")


def _point(vertex: Any) -> tuple[float, float]:
    x, y = (float(vertex.attrib[axis].replace(",", ".")) for axis in "XY")  # some locales write a comma
    return x, y


def _from_imagescope(root: Any) -> Iterator[Annotation]:
    for layer in root.iter("Annotation"):
        for region in layer.iter("Region"):
            ring = list(map(_point, region.iter("Vertex")))
            if len(ring) == 2 and region.get("Type") in _IMAGESCOPE_BOXED_SHAPES:
                (left, top), (right, bottom) = ring
                shares = _IMAGESCOPE_BOXED_SHAPES[region.get("Type")]
                ring = [(left + x * (right - left), top + y * (bottom - top)) for x, y in shares]
            if len(ring) >= 3 and region.get("Type") not in _IMAGESCOPE_LINES:
                yield Annotation(
                    polygons=[[ring]],
                    is_relative_to_bounds=False,
                    class_name=re.sub(r"^Layer \d+$", "", layer.get("Name", "").strip()),
                    name=region.get("Text", "").strip(),
                    exclude=region.get("NegativeROA") == "1" or None,
                )


def _from_asap(root: Any) -> Iterator[Annotation]:
    for element in root.iter("Annotation"):
        vertices = sorted(element.iter("Coordinate"), key=lambda vertex: int(vertex.get("Order", 0)))
        ring = list(map(_point, vertices))
        if len(ring) >= 3 and element.get("Type") != "PointSet":
            yield Annotation(
                polygons=[[ring]],
                is_relative_to_bounds=False,
                class_name=element.get("PartOfGroup", "").strip(),
                # CAMELYON16 numbers its annotations _0, _1, _2..., which are also the names of its groups.
                name=re.sub(r"^_\d+$", "", element.get("Name", "").strip()),
            )


def _plain_key(key: str) -> str:
    """In lower case and without underscores, so that object_type is objectType."""
    return key.strip().casefold().replace("_", "")


def _plain_keys(properties: Any) -> dict[str, Any]:
    items = properties.items() if isinstance(properties, dict) else ()
    return {_plain_key(key): value for key, value in items}


def _polygons(geometry: Any) -> Iterator[Polygon]:
    if not geometry:
        return
    if geometry["type"] == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _polygons(part)
    elif geometry["type"] in ("Polygon", "MultiPolygon"):
        for rings in [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]:
            yield [[(x, y) for x, y, *_ in ring] for ring in rings]


def _class_name(properties: dict[str, Any]) -> str:
    given = next(filter(None, map(properties.get, _CLASS_KEYS)), "")
    if isinstance(given, dict):
        given = given.get("name") or given.get("names") or ""
    return (": ".join(map(str, given)) if isinstance(given, list) else str(given)).strip()


def _exclude_property(properties: dict[str, Any]) -> bool | None:
    for key, excluding_answer in _EXCLUDES_IF.items():
        if (value := properties.get(key)) not in (None, ""):
            try:
                answer = _YES_OR_NO.validate_python(value.strip() if isinstance(value, str) else value)
            except ValidationError as error:
                raise MilscopeError(
                    ErrorCode.INVALID_INPUT,
                    f"An annotation's property {key} is {str(value)[:40]!r}. Make it true or false.",
                ) from error
            return answer == excluding_answer
    return None
