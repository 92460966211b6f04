"""Reads a slide's lesions from its annotations."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args

import shapely
from shapely.geometry.base import BaseGeometry

from milscope.annotations.annotation import Annotation, to_geometry, words_of
from milscope.annotations.reading import read_annotations
from milscope.errors import MilscopeError

Meaning = TypeVar("Meaning")
Role = Literal["lesion", "normal", "left out", "unlabelled", "other"]
# CAMELYON16 draws tumour in the groups _0 and _1, and normal tissue within tumour in _2.
_LESION_NAMES = ("_0", "_1", "tumor", "tumour", "metastases", "metastasis", "lesion", "positive")
_NORMAL_NAMES = ("_2", "normal", "negative", "non tumor", "non tumour")


@dataclass(frozen=True)
class Drawing:
    lesions: BaseGeometry
    is_relative_to_bounds: bool
    other_groups: set[str]  # the labels that were not used, because they mean neither lesion nor normal


def read_lesions(path: Path, lesion_classes: Collection[str], negative_class: str) -> Drawing:
    """Read the lesions in a file of annotations. Give the model's classes in lower case."""
    annotations = read_annotations(path.read_bytes(), path.name)
    roles = roles_by_name(lesion_classes, negative_class)
    drawn: dict[Role, list[Annotation]] = defaultdict(list)
    try:
        for annotation in annotations:
            if not annotation.is_detection:
                drawn[role_of(annotation, roles)].append(annotation)
        lesions = _lesion_area(drawn)
    except MilscopeError as error:
        raise MilscopeError(error.code, f"{path.name}: {error.message}") from error
    others = {annotation.label.casefold() for annotation in drawn["other"]}
    others |= {"detections" for annotation in annotations if annotation.is_detection}
    return Drawing(lesions, all(annotation.is_relative_to_bounds for annotation in annotations), others)


def roles_by_name(lesion_classes: Collection[str] = (), negative_class: str | None = None) -> dict[str, Role]:
    """Map the usual labels, and a model's classes, to "lesion" or "normal". All are in lower case."""
    roles: dict[str, Role] = dict.fromkeys(_LESION_NAMES, "lesion")
    roles |= dict.fromkeys(_NORMAL_NAMES, "normal")
    roles |= dict.fromkeys(lesion_classes, "lesion")
    if negative_class is not None:
        roles[negative_class] = "normal"
    return roles


def look_up(text: str, meanings: Mapping[str, Meaning]) -> Meaning | None:
    """Look up a class or a name. "Tumor 2" and QuPath's "Tumor: Positive" both match "tumor"."""
    return meanings.get(text.casefold()) or meanings.get(words_of(text.partition(":")[0]))


def role_of(annotation: Annotation, roles: dict[str, Role]) -> Role:
    by_class, by_name = look_up(annotation.class_name, roles), look_up(annotation.name, roles)
    if by_class and by_name and by_class != by_name:
        raise annotation.unclear("is marked both as a lesion and as normal")
    if annotation.is_left_out(tissue_names=roles):
        return "left out"
    return by_class or look_up(annotation.label, roles) or ("other" if annotation.label else "unlabelled")


def _lesion_area(drawn: dict[Role, list[Annotation]]) -> BaseGeometry:
    shapes = {role: [to_geometry(each.polygons) for each in drawn[role]] for role in get_args(Role)}
    labelled, normal, left_out = (shapely.STRtree(shapes[role]) for role in ("lesion", "normal", "left out"))
    for annotation, shape in zip(drawn["unlabelled"], shapes["unlabelled"], strict=True):
        if len(labelled.query(shape, predicate="contains")):
            raise annotation.unclear("has no class and lies around a lesion, so it may be one or not")
    parts = []
    for lesion in shapes["lesion"] + shapes["unlabelled"]:
        # Cut normal and excluded regions out of the lesion, except those that surround it: a normal region
        # that is larger than the lesion, or an exclusion that covers all of it.
        holes = [hole for hole in normal.geometries[normal.query(lesion)] if hole.area < lesion.area]
        holes += [hole for hole in left_out.geometries[left_out.query(lesion)] if not hole.covers(lesion)]
        parts.append(lesion.difference(shapely.union_all(holes)))
    return shapely.union_all(parts)
