"""Checks GeoJSON features, gives them ids, and serialises them for the catalog."""

import json
import re
import uuid
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from milscope.annotations.reading import annotation_of, geojson_features, refusing_malformed
from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_ANNOTATIONS, MAX_OUTLINE_BYTES

NOT_GEOJSON = "The annotations are not GeoJSON as QuPath writes it"
_KIND_AS_ID = re.compile(r"(Path\w+|TMACore)Object")  # as QuPath 0.2 writes it


def storable_features(document: Any) -> dict[str, str]:
    """Return each feature's JSON by its id. Everything that QuPath wrote is kept, even points and lines."""
    stored: dict[str, str] = {}
    with refusing_malformed(NOT_GEOJSON):
        for feature in geojson_features(document):
            content, given_id = _content(feature), str(feature.get("id") or "")
            is_usable = given_id and given_id not in stored and not _KIND_AS_ID.fullmatch(given_id)
            # A missing id is derived from the content, so that sending one file twice changes nothing.
            feature_id = given_id if is_usable else str(uuid.uuid5(uuid.NAMESPACE_OID, _text(content)))
            stored[feature_id] = _text({"id": feature_id, **content})
            check_annotation_count(len(stored))
    return stored


def check_annotation_count(count: int) -> None:
    if count > MAX_ANNOTATIONS:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"A slide may have at most {MAX_ANNOTATIONS:,} annotations. Export annotations only, not cells.",
        )


def check_annotation_size(texts: Iterable[str]) -> None:
    if sum(map(len, texts)) > MAX_OUTLINE_BYTES:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"A slide's annotations may take at most {MAX_OUTLINE_BYTES // 2**20} MiB together. Remove some, "
            "or simplify their outlines.",
        )


def _content(feature: dict[str, Any]) -> dict[str, Any]:
    import shapely  # slow to import, and most slides have no annotations

    annotation = annotation_of(feature)
    if not annotation and shapely.from_geojson(_text(feature["geometry"]), on_invalid="ignore") is None:
        raise ValueError("a feature has no valid geometry")
    content = {key: value for key, value in feature.items() if key not in ("id", "author", "created_at")}
    if _KIND_AS_ID.fullmatch(kind := str(feature.get("id"))):
        content["properties"] = {"objectType": kind, **content["properties"]}
    return content | {"type": "Feature", "label": annotation.label if annotation else ""}


def _text(value: Any) -> str:
    """Return canonical JSON, so that equal values give equal text."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    from_json(text)  # refuses JSON that could not be served again: a lone surrogate, or very deep nesting
    return text
