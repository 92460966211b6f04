"""Labels tiles for training from a slide's annotations. A tile outside all of them gets no label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from milscope.annotations.annotation import Annotation, to_geometry
from milscope.annotations.lesions import look_up, role_of, roles_by_name
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect, Tiles
from milscope.results.tile_map import NO_LABEL


class ClassNames:
    """Reads a region's label as one of a model's classes."""

    def __init__(self, classes: Sequence[str], negative_class: str | None) -> None:
        usual = roles_by_name()
        self._classes = list(classes)
        self._by_name = {name.casefold(): name for name in classes}
        self.negative = negative_class or next((it for it in classes if look_up(it, usual) == "normal"), None)
        self.roles = roles_by_name(self._by_name, self.negative and self.negative.casefold())
        self.negative_position = NO_LABEL if self.negative is None else self._classes.index(self.negative)

    def lesion_position(self, label: str, slide_class: str) -> int:
        """Return the index of a lesion's class. A general label, such as "Tumor", takes the slide's class."""
        if slide_class == self.negative:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"It is labelled {self.negative}, but its annotations mark a lesion. Correct one of the two.",
            )
        return self._classes.index(look_up(label, self._by_name) or slide_class)


@dataclass(frozen=True)
class ClassedRegions:
    """One slide's regions, each with the index of its class in the model's classes, or NO_LABEL."""

    shapes: Sequence[BaseGeometry]
    classes: Sequence[int]
    negative: int  # NO_LABEL if there is no such class
    is_relative_to_bounds: bool
    passed_over: set[str] = field(default_factory=set)  # labels that match none of the model's classes

    @classmethod
    def from_annotations(cls, annotations: Sequence[Annotation], names: ClassNames, slide_class: str) -> Self:
        shapes, classes, passed_over = [], [], set()
        for annotation in annotations:
            role = "other" if annotation.is_detection else role_of(annotation, names.roles)
            if role in ("other", "unlabelled"):
                passed_over.add("detections" if annotation.is_detection else annotation.label or "no class")
            if role == "unlabelled" or annotation.is_detection:
                continue
            shapes.append(to_geometry(annotation.polygons))
            if role == "lesion":
                classes.append(names.lesion_position(annotation.label, slide_class))
            else:  # other regions get NO_LABEL, so that stroma drawn inside a tumour is not learned as tumour
                classes.append(names.negative_position if role == "normal" else NO_LABEL)
        is_relative = all(annotation.is_relative_to_bounds for annotation in annotations)
        return cls(shapes, classes, names.negative_position, is_relative, passed_over)

    def label(self, tiles: Tiles, bounds: Rect) -> NDArray[np.int64]:
        """Each tile's class: that of the smallest region around its centre. `bounds` are the slide's.

        A lesion too small to hold any centre counts for the tile that it lies in. Where regions of one
        size disagree, the tile has no class.
        """
        corners = tiles.corners_px - ((bounds.x, bounds.y) if self.is_relative_to_bounds else (0, 0))
        size = np.array([tiles.width_px, tiles.height_px])
        shapes, classes = np.array(self.shapes, object), np.array(self.classes, np.int64)
        centres = shapely.STRtree(np.asarray(shapely.points(corners + size / 2)))
        region, tile = centres.query(shapes, predicate="intersects")

        is_small_lesion = ~np.isin(classes, (NO_LABEL, self.negative))
        is_small_lesion[region] = False
        if len(small := np.flatnonzero(is_small_lesion)):
            boxes = shapely.STRtree(shapely.box(*corners.T, *(corners + size).T))
            lesion, holder = boxes.query(shapely.point_on_surface(shapes[small]), predicate="intersects")
            region, tile = np.r_[region, small[lesion]], np.r_[tile, holder]

        areas, least_area = shapely.area(shapes)[region], np.full(len(tiles), np.inf)
        np.minimum.at(least_area, tile, areas)
        is_smallest = areas == least_area[tile]
        tile, given = tile[is_smallest], classes[region[is_smallest]]
        labels = np.full(len(tiles), NO_LABEL)
        labels[tile] = given
        labels[tile[labels[tile] != given]] = NO_LABEL
        return labels
