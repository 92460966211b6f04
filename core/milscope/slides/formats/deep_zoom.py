"""Deep Zoom: a `.dzi` file, beside a folder with a picture for each chunk of each level."""

import math
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element

import numpy as np
import simplejpeg
from defusedxml.ElementTree import ParseError, fromstring
from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from milscope.geometry import Rect
from milscope.limits import check_decoded_at_once, check_slide_size
from milscope.schemas.slide import PixelSize, SlideInfo
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.channels import on_background
from milscope.slides.formats.indexed import deep_zoom_folder, read_index
from milscope.slides.formats.refusals import unread_variant
from milscope.slides.pixel_size import number, pixel_size_from_resolution, stated_pixel_size
from milscope.slides.slide import Level, Pixels, Slide

VIPS_PROPERTIES = "vips-properties.xml"


class _Layout(BaseModel):
    width: int = Field(alias="Width", gt=0)
    height: int = Field(alias="Height", gt=0)
    chunk_px: int = Field(alias="TileSize", gt=0)
    overlap_px: int = Field(alias="Overlap", ge=0)
    suffix: Literal["jpeg", "jpg", "png", "webp", "JPEG", "JPG", "PNG"] = Field(alias="Format")


class DeepZoomSlide(Slide):
    def __init__(self, path: Path) -> None:
        layout = self._layout = _read_layout(path)
        check_slide_size(layout.width, layout.height)
        check_decoded_at_once(*[layout.chunk_px + 2 * layout.overlap_px] * 2)
        self._folder = deep_zoom_folder(path)
        numbers = {int(each.name) for each in self._folder.iterdir() if each.name.isdecimal()}
        # A level's number is usually that of the halvings to one pixel, but a shallow pyramid starts at 0.
        finest, usual = max(numbers, default=0), (max(layout.width, layout.height) - 1).bit_length()
        last_chunk = ((side - 1) // layout.chunk_px for side in (layout.width, layout.height))
        if finest != usual and not self._chunk_path(finest, *last_chunk).is_file():
            raise corrupt_slide("its finest level is missing")
        super().__init__(
            SlideInfo(
                format="deep-zoom",
                bounds=Rect(0, 0, layout.width, layout.height),
                pixel_size=self._pixel_size(),
            ),
            [
                self._level(finest - steps, 2**steps)
                for steps in range(usual + 1)
                if finest - steps in numbers
            ],
        )

    def read_chunk(self, level: Level, column: int, row: int, shrink: int) -> Pixels:
        across, width = self._span(column, level.width)
        down, height = self._span(row, level.height)
        try:
            pixels = self._decode(self._chunk_path(level.index, column, row), width, height)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise UnreadableChunkError from error
        return pixels[down, across]

    def close(self) -> None:
        """No file is kept open."""

    def _span(self, place: int, level_px: int) -> tuple[slice, int]:
        """Along one axis: a chunk's own pixels within its picture, and that picture's length."""
        chunk_px, overlap_px = self._layout.chunk_px, self._layout.overlap_px
        start = place * chunk_px
        first, end = max(0, start - overlap_px), min(level_px, start + chunk_px + overlap_px)
        return slice(start - first, start - first + chunk_px), end - first

    def _decode(self, path: Path, width: int, height: int) -> Pixels:
        if self._layout.suffix.lower() in ("jpeg", "jpg"):
            stream = path.read_bytes()
            if simplejpeg.decode_jpeg_header(stream)[:2] != (height, width):
                raise UnreadableChunkError
            pixels: Pixels = simplejpeg.decode_jpeg(stream, strict=True)
            return pixels
        with Image.open(path, formats=["PNG", "WEBP"]) as image:
            if image.size != (width, height):
                raise UnreadableChunkError
            return on_background(np.asarray(image.convert("RGBA")), self.background)

    def _chunk_path(self, level_number: int, column: int, row: int) -> Path:
        return self._folder / f"{level_number}/{column}_{row}.{self._layout.suffix}"

    def _level(self, level_number: int, scale: int) -> Level:
        width, height = (-(-side // scale) for side in (self._layout.width, self._layout.height))
        return Level(level_number, width, height, scale, scale, self._layout.chunk_px, self._layout.chunk_px)

    def _pixel_size(self) -> PixelSize | None:
        """Deep Zoom has no field for it, but libvips saves its source's properties beside the chunks."""
        if not (self._folder / VIPS_PROPERTIES).is_file():
            return None
        stated = {
            each.findtext("{*}name"): number(each.findtext("{*}value", ""))
            for each in _read_xml(self._folder / VIPS_PROPERTIES).iterfind(".//{*}property")
        }
        across, down = (
            stated.get(f"openslide.level[0].{name}", side) / side
            for name, side in (("width", self._layout.width), ("height", self._layout.height))
        )
        # The scan's own pixel size stays among the properties of an image that was resized.
        if not math.isclose(across, 1, rel_tol=0.01) and math.isclose(across, down, rel_tol=0.005):
            return None
        return stated_pixel_size(
            stated.get("openslide.mpp-x", 0), stated.get("openslide.mpp-y", 0)
        ) or pixel_size_from_resolution(stated.get("xres", 0), stated.get("yres", 0), "mm")


def _read_layout(path: Path) -> _Layout:
    image = _read_xml(path)
    sizes = {name: value for size in image.iterfind("{*}Size") for name, value in size.items()}
    try:
        return _Layout.model_validate(image.attrib | sizes)
    except ValidationError as error:
        raise unread_variant(
            "deep-zoom", f"its {error.errors()[0]['loc'][0]} is missing or unusual"
        ) from error


def _read_xml(path: Path) -> Element:
    try:
        root: Element = fromstring(read_index(path))
    except (ParseError, ValueError, LookupError) as error:
        raise corrupt_slide(f"{path.name} is not the XML that Deep Zoom has") from error
    return root
