"""Which arrays of an OME-Zarr folder are the slide, and what its metadata says of them."""

import math
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from milscope.errors import ErrorCode, MilscopeError, optional_import
from milscope.limits import check_decoded_at_once
from milscope.schemas.slide import PixelSize
from milscope.slides.confinement import inside, reaches_outside
from milscope.slides.damage import corrupt_slide
from milscope.slides.formats.channels import not_brightfield
from milscope.slides.formats.ome import NOT_THE_SLIDE
from milscope.slides.formats.refusals import unread_variant
from milscope.slides.formats.zarr_store import BIOFORMATS_LAYOUT, is_hidden, ome_attributes
from milscope.slides.pixel_size import micrometres, stated_pixel_size

if TYPE_CHECKING:
    from tensorstore import TensorStore

VERSIONS = ("0.4", "0.5")
PRIMARIES = ("ff0000", "00ff00", "0000ff")


class _Axis(BaseModel):
    name: str
    type: str | None = None
    unit: str | None = None


class _Transformation(BaseModel):
    scale: list[Annotated[float, Field(gt=0, allow_inf_nan=False)]] | None = None


class _Transformed(BaseModel):
    transformations: list[_Transformation] = Field([], alias="coordinateTransformations")

    def scale(self, axis: int) -> float:
        return math.prod(each.scale[axis] for each in self.transformations if each.scale)


class _Dataset(_Transformed):
    path: str


class _Multiscale(_Transformed):
    name: str | None = None
    axes: list[_Axis] = Field(min_length=2, max_length=5)
    datasets: list[_Dataset] = Field(min_length=1, max_length=64)  # the finest first


class _Channel(BaseModel):
    label: str | None = None
    color: str | None = None


class _Plane(BaseModel):
    t: int = Field(0, alias="defaultT")
    z: int = Field(0, alias="defaultZ")


class _Rendering(BaseModel):
    channels: list[_Channel] = []
    rdefs: _Plane = _Plane.model_validate({})


class _Series(BaseModel):
    series: list[str] | None = None


class _Metadata(BaseModel):
    multiscales: list[_Multiscale] = Field(min_length=1)
    omero: _Rendering | None = None


@dataclass(frozen=True)
class ZarrImage:
    multiscale: _Multiscale
    channels: list[_Channel]
    arrays: list["TensorStore"]  # of each level, as (channel, y, x)
    axes: tuple[int, int]  # where x and y stand in the metadata
    is_first_plane: bool

    def scale(self, index: int) -> tuple[float, float]:
        across, down = map(self.multiscale.datasets[index].scale, self.axes)
        return across, down

    @property
    def pixel_size(self) -> PixelSize | None:
        x_um, y_um = (
            step * self.multiscale.scale(axis) * micrometres("1", self.multiscale.axes[axis].unit or "")
            for step, axis in zip(self.scale(0), self.axes, strict=True)
        )
        return stated_pixel_size(x_um, y_um)


def scans_in(root: Path) -> list[ZarrImage]:
    """Return the folder's images, without labels and overviews. bioformats2raw lists or numbers them."""
    attributes, folders = ome_attributes(root), [root]
    if "plate" in attributes or not attributes.keys() & {"multiscales", BIOFORMATS_LAYOUT}:
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            "This Zarr folder is not an OME-Zarr image. Give the folder of one slide.",
        )
    if "multiscales" not in attributes:
        listed = _Series.model_validate(ome_attributes(root / "OME")).series
        names = listed or sorted(folder.name for folder in root.iterdir() if folder.name.isdecimal())
        folders = list(dict.fromkeys(_member(root, name) for name in names))
    metadata = {folder: _metadata(folder) for folder in folders}
    scans = [it for it in folders if not NOT_THE_SLIDE.search(metadata[it].multiscales[0].name or "")]
    if not folders:
        raise corrupt_slide("it holds no image")
    return [_image(folder, metadata[folder]) for folder in scans or folders[:1]]


def _metadata(folder: Path) -> _Metadata:
    attributes = ome_attributes(folder)
    match attributes:
        case {"version": version} | {"multiscales": [{"version": version}, *_]} if version not in VERSIONS:
            raise unread_variant(
                "ome-zarr", f"version {str(version)[:20]}; it reads {' and '.join(VERSIONS)}"
            )
    return _Metadata.model_validate(attributes)


def _image(folder: Path, metadata: _Metadata) -> ZarrImage:
    multiscale = metadata.multiscales[0]
    names = ["c" if axis.type == "channel" else axis.name.lower() for axis in multiscale.axes]
    if "c" not in names:
        raise not_brightfield("is greyscale")
    if "x" not in names or "y" not in names:
        raise unread_variant("ome-zarr", "it has no axes named x and y")
    rendering = metadata.omero or _Rendering()
    arrays = [_open_array(_member(folder, each.path), names) for each in multiscale.datasets]
    sizes = dict(zip(names, arrays[0].shape, strict=True))
    # The default focus plane is the sharp one. A crop can leave a default that is no longer there.
    plane = {axis: at for axis, at in rendering.rdefs if 0 < at < sizes.get(axis, 0)}
    rest = [axis for axis, name in enumerate(names) if name not in ("c", "y", "x")]
    order = [*rest, *map(names.index, "cyx")]

    def in_plane(array: "TensorStore") -> "TensorStore":
        """A coarser level may have fewer focus planes."""
        at = [plane.get(names[axis], 0) * array.shape[axis] // max(1, arrays[0].shape[axis]) for axis in rest]
        return array.transpose(order)[tuple(at)]

    return ZarrImage(
        multiscale,
        rendering.channels,
        [*map(in_plane, arrays)],
        (names.index("x"), names.index("y")),
        not plane,
    )


def _member(folder: Path, path: str) -> Path:
    """Refuse an image or a level whose files are not among those that were listed, checked and hashed."""
    if PurePosixPath(path).is_absolute() or any(map(is_hidden, PurePosixPath(path).parts)):
        raise reaches_outside(path)
    return inside(folder, folder / path)


def _open_array(folder: Path, axis_names: list[str]) -> "TensorStore":
    with optional_import("tensorstore", "Reading OME-Zarr", ErrorCode.UNSUPPORTED_SLIDE):
        import tensorstore
    driver = "zarr3" if (folder / "zarr.json").is_file() else "zarr"
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": f"{folder}/"}}
    try:
        array = tensorstore.open(spec, open=True, read=True).result()
    except ValueError as error:
        if re.search('is not registered|member "filters"', str(error)):
            reason = "its compression is none of Blosc, Zstandard, gzip and zlib"
            raise unread_variant("ome-zarr", reason) from error
        raise corrupt_slide(f"its level {folder.name[:50]!r} is missing or cannot be opened") from error
    if array.dtype.name not in ("uint8", "uint16"):
        raise unread_variant("ome-zarr", f"its samples are {array.dtype.name}")
    if array.rank != len(axis_names):
        raise corrupt_slide("its arrays do not have the axes that it states")
    *others, chunk_width = chunk_shape(array)
    check_decoded_at_once(chunk_width, -(-math.prod(others) // 3))
    return array


def chunk_shape(array: "TensorStore") -> list[int]:
    """Return the shape of what is decoded in one piece: a chunk, not a shard of them."""
    return [side or 1 for side in array.chunk_layout.read_chunk.shape or ()]


def red_green_blue(channels: list[_Channel]) -> list[int]:
    """Return where red, green and blue are stored: by the channels' names or their display colours."""
    labels = [(channel.label or "").lower() for channel in channels[:3]]
    colours = [(channel.color or "").lower().lstrip("#") for channel in channels[:3]]
    for stated, wanted in ((labels, ("red", "green", "blue")), (labels, "rgb"), (colours, PRIMARIES)):
        if sorted(stated) == sorted(wanted):
            return [stated.index(each) for each in wanted]
    return [0, 1, 2]
