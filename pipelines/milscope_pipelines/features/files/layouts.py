"""What each tool's feature file records. docs/features.md lists the layouts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, TypeAdapter, ValidationError

from milscope.cohorts.feature_sources import FeatureSource, invalid_file
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect, commonest_step
from milscope.schemas.assessment import Flaw, Staining
from milscope.schemas.base import Schema
from milscope.schemas.features import FeatureSpec
from milscope.schemas.mistakes import describe_mistake
from milscope.schemas.pooling import Pooling
from milscope.schemas.slide import SlideInfo
from milscope_pipelines.features.files.arrays import Matrix, describe_member, matrix_in

FEATURE_FILE_VERSION = 1
MAX_TILES = 2_000_000
MAX_VALUES = 2**31  # 8 GiB as float32
# By convention 10x is 1 µm per pixel, 20x is 0.5 and 40x is 0.25.
MPP_AT_1X = 10.0
STAMP_1_TILE_PX = 224

Tool = Literal["CLAM", "TRIDENT", "STAMP", "ACMIL", "milscope", "features"]  # the last is any other tool
_FEATURES_NAMES: dict[str, Tool] = {"features": "CLAM", "feats": "STAMP", "feat": "ACMIL"}
_OTHER_FEATURES_NAMES = ("feature", "embeddings", "embedding")
_COORDS_NAMES = ("coords", "coordinates")
# STAMP 1 puts its version before the encoder's name. Up to 2.1, STAMP puts a hash after it.
_STAMP_1_PREFIX = re.compile(r"^STAMP-extract-[\d._-]+_")
STAMP_HASH = re.compile(r"-[0-9a-f]{8}$")
# STAMP and TRIDENT each give one of these names to something that differs from its usual meaning.
_STAMP_POOLINGS: dict[str, Pooling] = {"virchow": "final", "virchow2": "final"}
_TRIDENT_ENCODERS = {"resnet50": "resnet50_trunc"}  # cut after its third stage, as CLAM's is


class PixelChecks(Schema):
    """What the slide's pixels showed, so that its feature file gives the same result."""

    tile_count: int
    flawed_rows: dict[NonNegativeInt, Flaw]
    staining: Staining | None = None  # None in the files of 0.2.0
    inked_px: list[tuple[int, int]]  # the corners of the tiles that were left out
    unreadable_px: list[tuple[int, int]]


class Origin(Schema):
    """The root attribute `milscope` of a file that milscope wrote, as JSON."""

    features: FeatureSpec
    slide: SlideInfo
    slide_sha256: str
    checks: PixelChecks | None = None  # None from 0.1.0


@dataclass(frozen=True, eq=False)
class Recorded:
    """All but the features themselves. None stands for what the file does not say."""

    tool: Tool
    dataset: str
    shape: tuple[int, int]
    corners: NDArray[np.float64] | None
    corners_unit: Literal["level-0 px", "um", "tiles"] = "level-0 px"
    encoder: str | None = None
    encoder_as_written: str | None = None
    pooling: Pooling | None = None
    tile_um: float | None = None
    footprint_px: float | None = None
    bounds: Rect | None = None
    origin: Origin | None = None


def read_recorded(source: FeatureSource, members: Mapping[str, Any]) -> Recorded:
    recorded = _read_arrays(source, members)
    if not isinstance(members, h5py.Group):
        return replace(recorded, tool="features")
    try:
        if "milscope" in members.attrs:
            return _milscope(recorded, members)
        recorded = _with_encoder(recorded, members)
        if recorded.tool == "STAMP":
            return _stamp(recorded, members)
        if "coords" in members and "patch_size_level0" in members["coords"].attrs:
            return _trident(recorded, members)
    except ValidationError as error:
        reason = f"{describe_mistake(error.errors()[0], 'One of its attributes')} Extract it again."
        raise invalid_file(source.path, reason) from error
    return recorded


def _read_arrays(source: FeatureSource, members: Mapping[str, Any]) -> Recorded:
    usual = [name for name in (*_FEATURES_NAMES, *_OTHER_FEATURES_NAMES) if name in members]
    names = usual[:1] or [name for name in members if name not in _COORDS_NAMES]
    features = matrix_in(members, names[0]) if len(names) == 1 else None
    if features is None:
        shown = usual[:1] or list(members)[:10]
        held = "; ".join(f"{name}: {describe_member(members.get(name))}" for name in shown) or "nothing"
        raise invalid_file(source.path, f"It needs one array named features or feats, and holds {held}.")
    coords = next(filter(None, (matrix_in(members, name) for name in _COORDS_NAMES)), None)
    if not features.is_float or len(features.shape) != 2:
        raise invalid_file(
            source.path,
            f"It needs a row of floating-point features for each tile, and has {features.type_name} of shape "
            f"{features.shape}. Use the tiles' features, not the slide's.",
        )
    tile_count, width = features.shape
    if tile_count * width == 0:
        raise MilscopeError(ErrorCode.NO_TISSUE, f"{source.name} has no tiles. Check its tissue detection.")
    if tile_count > MAX_TILES or tile_count * width > MAX_VALUES:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"{source.name} has features of shape {features.shape}; the limits are {MAX_TILES:,} tiles and "
            f"{MAX_VALUES:,} values. Extract it with larger tiles or less overlap.",
        )
    corners = _read_corners(source, coords, tile_count) if coords else None
    return Recorded(_FEATURES_NAMES.get(names[0], "features"), names[0], (tile_count, width), corners)


def _read_corners(source: FeatureSource, coords: Matrix, tile_count: int) -> NDArray[np.float64]:
    if not coords.is_numeric or coords.shape != (tile_count, 2):
        raise invalid_file(
            source.path,
            f"It needs an x and y for each tile, and has {tile_count} tiles but coordinates of shape "
            f"{coords.shape}. Use the tiles' features, not the slide's.",
        )
    corners = coords.as_float64()
    if not (np.abs(corners) < 2**31).all():
        raise invalid_file(source.path, "Some coordinates lie on no slide. Extract it again.")
    return corners


def _with_encoder(recorded: Recorded, group: h5py.Group) -> Recorded:
    """Add the encoder's name, which one tool may have written beside another tool's coordinates."""
    if written := _text(group[recorded.dataset], "encoder") or _text(group, "encoder"):
        return replace(recorded, encoder=_TRIDENT_ENCODERS.get(written, written), encoder_as_written=written)
    if written := _text(group, "extractor"):
        name = STAMP_HASH.sub("", _STAMP_1_PREFIX.sub("", written))
        return replace(recorded, encoder=name, encoder_as_written=written, pooling=_STAMP_POOLINGS.get(name))
    return recorded


def _milscope(recorded: Recorded, group: h5py.Group) -> Recorded:
    if (_size(group, "milscope_format_version") or 0) > FEATURE_FILE_VERSION:
        raise MilscopeError(ErrorCode.NEWER_FORMAT, "A newer milscope wrote this feature file. Upgrade.")
    origin = Origin.model_validate_json(group.attrs["milscope"])
    return replace(recorded, tool="milscope", tile_um=origin.features.tile_um, origin=origin)


def _stamp(recorded: Recorded, group: h5py.Group) -> Recorded:
    if _text(group, "unit") == "um" or "tile_size_um" in group.attrs:
        tile_um = _size(group, "tile_size_um") or _size(group, "tile_size")  # the latter in STAMP 2.0
        return replace(recorded, corners_unit="um", tile_um=tile_um)
    if recorded.corners is None:
        return recorded
    # STAMP 1 counts the pixels of a slide that it has scaled to 224 px a tile, whatever the tile's size.
    step = commonest_step(recorded.corners)
    if _STAMP_1_PREFIX.match(recorded.encoder_as_written or "") or (step and step.length == STAMP_1_TILE_PX):
        return replace(recorded, corners=recorded.corners / STAMP_1_TILE_PX, corners_unit="tiles")
    return replace(recorded, tool="features")


def _trident(recorded: Recorded, group: h5py.Group) -> Recorded:
    coords = group["coords"]
    tile_px, magnification = _size(coords, "patch_size"), _size(coords, "target_magnification")
    width, height = _size(coords, "level0_width"), _size(coords, "level0_height")
    return replace(
        recorded,
        tool="TRIDENT",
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
