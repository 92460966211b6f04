"""A user's outline of what to analyse and what to leave out, from GeoJSON such as QuPath writes."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema
from milscope.slides.limits import MAX_OUTLINE_BYTES

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Ring = Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=3)]
Polygon = Annotated[list[Ring], Field(min_length=1)]  # its edge, then its holes
EXCLUDING_NAME = re.compile(r"\s*(exclu|ignor|art[ie]fact)", re.IGNORECASE)


class Outline(Schema):
    """Polygons in level-0 pixels, counted from the origin of the slide's bounds."""

    include: list[Polygon]  # none means the whole slide
    exclude: list[Polygon]

    @classmethod
    def from_geojson(cls, text: str | bytes) -> Self:
        """A feature is left out if `exclude` is true, or it is called Exclude, Ignore or Artefact."""
        if len(text) > MAX_OUTLINE_BYTES:
            raise MilscopeError(
                ErrorCode.TOO_LARGE,
                f"The outline is over {MAX_OUTLINE_BYTES // 2**20} MiB. Export annotations only, not cells.",
            )
        try:
            polygons = list(_polygons(json.loads(text), excluded=False))
            outline = cls(
                include=[rings for rings, excluded in polygons if not excluded],
                exclude=[rings for rings, excluded in polygons if excluded],
            )
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise _invalid("is not valid GeoJSON") from error
        if not polygons:
            raise _invalid("holds no polygon")
        return outline

    def covers(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of the points are to be analysed."""
        included = _within(self.include, x, y) if self.include else np.ones(len(x), bool)
        return included & ~_within(self.exclude, x, y)


def _within(polygons: list[Polygon], x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
    import shapely  # slow to import, and most slides have no outline

    shapes = np.array([shapely.Polygon(edge, holes) for edge, *holes in polygons], object)
    mended = shapely.make_valid(shapes, method="structure")  # freehand outlines cross themselves
    _, hits = shapely.STRtree(np.asarray(shapely.points(x, y))).query(mended, predicate="intersects")
    within = np.zeros(len(x), bool)
    within[hits] = True
    return within


def _polygons(node: Any, *, excluded: bool) -> Iterator[tuple[Polygon, bool]]:
    if isinstance(node, list):
        for child in node:
            yield from _polygons(child, excluded=excluded)
    elif node["type"] == "FeatureCollection":
        yield from _polygons(node["features"], excluded=excluded)
    elif node["type"] == "GeometryCollection":
        yield from _polygons(node["geometries"], excluded=excluded)
    elif node["type"] == "Feature":
        yield from _polygons(node["geometry"] or [], excluded=_is_excluding(node.get("properties") or {}))
    elif node["type"] in ("Polygon", "MultiPolygon"):
        for rings in [node["coordinates"]] if node["type"] == "Polygon" else node["coordinates"]:
            yield [[(x, y) for x, y, *_ in ring] for ring in rings], excluded


def _is_excluding(properties: dict[str, Any]) -> bool:
    kind = properties.get("classification") or {}
    classes = [kind] if isinstance(kind, str) else [kind.get("name"), *kind.get("names", [])]
    is_named_so = any(EXCLUDING_NAME.match(str(name)) for name in [*classes, properties.get("name")])
    return is_named_so or properties.get("exclude") is True


def _invalid(fault: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.INVALID_INPUT,
        f"The outline {fault}. Give GeoJSON polygons in level-0 pixels, as QuPath exports them.",
    )
