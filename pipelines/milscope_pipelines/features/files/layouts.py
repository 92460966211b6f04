"""What each tool's feature file records. docs/features.md lists the layouts."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError

from milscope.cohorts.feature_sources import FeatureSource, invalid_file
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect
from milscope.schemas.base import Schema
from milscope.schemas.features import FeatureSpec
from milscope.schemas.slide import SlideInfo

FEATURE_FILE_VERSION = 1
MAX_TILES = 2_000_000
MAX_VALUES = 2**31  # 8 GiB as float32
# By convention 10x is 1 µm per pixel, 20x is 0.5 and 40x is 0.25.
MPP_AT_1X = 10.0

Tool = Literal["CLAM", "TRIDENT", "STAMP", "ACMIL", "milscope"]


class Origin(Schema):
    """The root attribute `milscope` of a file that milscope wrote, as JSON."""

    features: FeatureSpec
    slide: SlideInfo
    slide_sha256: str


@dataclass(frozen=True, eq=False)
class Recorded:
    """All but the features themselves. None stands for what the file does not say."""

    tool: Tool
    dataset: str
    shape: tuple[int, int]
    corners: NDArray[np.float64]  # in micrometres for STAMP, else in level-0 pixels
    encoder: str | None = None  # as that tool names it
    tile_um: float | None = None
    footprint_px: float | None = None
    bounds: Rect | None = None
    origin: Origin | None = None


def read_recorded(source: FeatureSource) -> Recorded:
    with source.open() as group:
        recorded = _read_arrays(source, group)
        try:
            if "milscope" in group.attrs:
                return _milscope(recorded, group)
            if recorded.tool == "STAMP":
                return _stamp(source, recorded, group)
            if "patch_size_level0" in group["coords"].attrs:
                return _trident(recorded, group)
        except ValidationError as error:
            reason = f"One of its attributes is wrong: {error.errors()[0]['msg']}. Extract it again."
            raise invalid_file(source.path, reason) from error
    return recorded


def _read_arrays(source: FeatureSource, group: h5py.Group) -> Recorded:
    datasets = {name: member for name, member in group.items() if isinstance(member, h5py.Dataset)}
    tools: dict[str, Tool] = {"features": "CLAM", "feats": "STAMP", "feat": "ACMIL"}
    name = next((name for name in tools if name in datasets), None)
    if name is None or "coords" not in datasets:
        held = ", ".join(list(group)[:10]) or "nothing"
        raise invalid_file(source.path, f"It needs `coords` beside `features` or `feats`, and holds {held}.")
    features, coords = datasets[name], datasets["coords"]
    is_numeric = features.dtype.kind == "f" and coords.dtype.kind in "iuf"
    if not is_numeric or features.ndim != 2 or coords.shape != (len(features), 2):
        raise invalid_file(
            source.path,
            f"It needs a row of features and an x and y for each tile, and has {features.dtype} features "
            f"{features.shape} and coordinates {coords.shape}. Use the tiles' features, not the slide's.",
        )
    if features.size == 0:
        raise MilscopeError(ErrorCode.NO_TISSUE, f"{source.name} has no tiles. Check its tissue detection.")
    if len(features) > MAX_TILES or features.size > MAX_VALUES:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"{source.name} has features of shape {features.shape}; the limits are {MAX_TILES:,} tiles and "
            f"{MAX_VALUES:,} values. Extract it with larger tiles or less overlap.",
        )
    corners = coords[:].astype(np.float64)
    if not (np.abs(corners) < 2**31).all():
        raise invalid_file(source.path, "Some coordinates lie on no slide. Extract it again.")
    return Recorded(tools[name], name, features.shape, corners)


def _milscope(recorded: Recorded, group: h5py.Group) -> Recorded:
    if (_size(group, "milscope_format_version") or 0) > FEATURE_FILE_VERSION:
        raise MilscopeError(ErrorCode.NEWER_FORMAT, "A newer milscope wrote this feature file. Upgrade.")
    origin = Origin.model_validate_json(group.attrs["milscope"])
    return replace(recorded, tool="milscope", tile_um=origin.features.tile_um, origin=origin)


def _stamp(source: FeatureSource, recorded: Recorded, group: h5py.Group) -> Recorded:
    # STAMP 2.0 called the size `tile_size`.
    tile_um = _size(group, "tile_size_um") or _size(group, "tile_size")
    if _text(group, "unit") != "um" or tile_um is None:
        raise invalid_file(source.path, "It gives no size in micrometres. Extract it with STAMP 2 or later.")
    return replace(recorded, encoder=_text(group, "extractor"), tile_um=tile_um)


def _trident(recorded: Recorded, group: h5py.Group) -> Recorded:
    coords = group["coords"]
    tile_px, magnification = _size(coords, "patch_size"), _size(coords, "target_magnification")
    width, height = _size(coords, "level0_width"), _size(coords, "level0_height")
    return replace(
        recorded,
        tool="TRIDENT",
        encoder=_text(group[recorded.dataset], "encoder"),
        tile_um=tile_px * MPP_AT_1X / magnification if tile_px and magnification else None,
        footprint_px=_size(coords, "patch_size_level0"),
        bounds=Rect(0, 0, round(width), round(height)) if width and height else None,
    )


def _size(member: Any, attribute: str) -> float | None:
    sizes: TypeAdapter[float | None] = TypeAdapter(Annotated[float, Field(gt=0, lt=2**31)] | None)
    return sizes.validate_python(member.attrs.get(attribute))


def _text(member: Any, attribute: str) -> str | None:
    texts: TypeAdapter[str | None] = TypeAdapter(str | None)
    text = texts.validate_python(member.attrs.get(attribute))
    return None if text in ("", "None") else text  # TRIDENT writes "None" for an encoder with no name
