"""Reads drawn lesions from CAMELYON's XML and QuPath's GeoJSON."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely
from defusedxml import ElementTree
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from milscope.errors import ErrorCode, MilscopeError

OUTLINE_SUFFIXES = (".xml", ".geojson", ".json")
# CAMELYON16 draws tumour in the groups _0 and _1, and normal tissue within tumour in _2.
LESION_GROUPS = {"", "none", "_0", "_1", "tumor", "tumour", "metastases", "lesion", "positive"}
HOLE_GROUPS = {"_2", "exclusion", "normal", "negative", "ignore*"}


@dataclass(frozen=True)
class Drawing:
    lesions: BaseGeometry
    is_relative_to_bounds: bool
    other_groups: set[str]  # neither lesions nor holes in them


def read_outlines(path: Path, lesion_classes: Collection[str], negative_class: str) -> Drawing:
    is_xml = path.suffix.lower() == ".xml"
    try:
        outlines = [
            (group.strip().casefold(), shapely.make_valid(polygon, method="structure", keep_collapsed=False))
            for group, polygon in (_camelyon(path) if is_xml else _qupath(path))
        ]
    except (
        ValueError,
        SyntaxError,
        LookupError,
        TypeError,
        AttributeError,
        shapely.errors.ShapelyError,
    ) as error:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"{path.name} is neither CAMELYON XML nor QuPath GeoJSON ({error!r}). Export it again.",
        ) from error
    hole_groups = (HOLE_GROUPS - set(lesion_classes)) | {negative_class}
    lesion_groups = (LESION_GROUPS | set(lesion_classes)) - hole_groups
    holes = [polygon for group, polygon in outlines if group in hole_groups]
    lesions = [
        # A larger normal region lies around the lesion, not in it.
        polygon.difference(shapely.union_all([hole for hole in holes if hole.area < polygon.area]))
        for group, polygon in outlines
        if group in lesion_groups
    ]
    others = {group for group, _ in outlines} - lesion_groups - hole_groups
    return Drawing(shapely.union_all(lesions), is_relative_to_bounds=not is_xml, other_groups=others)


def _camelyon(path: Path) -> Iterator[tuple[str, BaseGeometry]]:
    root: Any = ElementTree.parse(path).getroot()
    if root.tag != "ASAP_Annotations":
        raise ValueError(f"its root is {root.tag}, not ASAP_Annotations")
    for annotation in root.iter("Annotation"):
        vertices = sorted(annotation.iter("Coordinate"), key=lambda vertex: int(vertex.get("Order", 0)))
        # ASAP writes a decimal comma under some locales.
        points = [[float(vertex.attrib[axis].replace(",", ".")) for axis in "XY"] for vertex in vertices]
        if len(points) >= 3 and annotation.get("Type") != "PointSet":
            yield annotation.get("PartOfGroup", ""), shapely.Polygon(points)


def _qupath(path: Path) -> Iterator[tuple[str, BaseGeometry]]:
    document = json.loads(path.read_bytes())
    for feature in document if isinstance(document, list) else document.get("features", [document]):
        properties, geometry = feature.get("properties") or {}, shape(feature)
        is_drawn = properties.get("objectType", "annotation") == "annotation"
        if is_drawn and shapely.get_dimensions(geometry) == 2:
            classification = properties.get("classification") or {}
            yield classification.get("name") or ": ".join(classification.get("names", [])), geometry
