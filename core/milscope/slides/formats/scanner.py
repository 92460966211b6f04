"""The scanners' own formats, through OpenSlide."""

from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError

from milscope.geometry import Rect
from milscope.limits import check_slide_size
from milscope.schemas.slide import PixelSize, SlideInfo
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.channels import on_background
from milscope.slides.pixel_size import number, pixel_size_from_resolution, stated_pixel_size
from milscope.slides.slide import (
    WHITE,
    Colour,
    Level,
    Pixels,
    Scale,
    Slide,
    at_stated_scale,
    downsample,
    is_any_rescaled,
    pyramid,
)

# A file's own tiles make the best chunks, unless they are slivers as in NDPI.
USUAL_CHUNK_PX = range(128, 1025)
OTHER_CHUNK_PX = 512
# OpenSlide takes these formats' scales from their metadata. For the others it averages the ratios of sizes.
VENDORS_WITH_SCALES = ("philips", "ventana")


class ScannerSlide(Slide):
    def __init__(self, path: Path, level_sizes_px: Container[tuple[int, int]] | None = None) -> None:
        """OpenSlide takes a TIFF's tiled label for a level, so give `level_sizes_px` where they are known.

        Raises OpenSlideError if the file does not open.
        """
        self._path = path
        self._handle = OpenSlide(path)
        check_slide_size(*self._handle.dimensions)
        self._downsamples = self._handle.level_downsamples
        properties = dict(self._handle.properties)
        by_size = [
            self._level(index, properties)
            for index, size_px in enumerate(self._handle.level_dimensions)
            if level_sizes_px is None or size_px in level_sizes_px or index == 0
        ]
        levels = pyramid(
            at_stated_scale(level, by_size[0], self._stated_scale(level.index)) for level in by_size
        )
        super().__init__(
            SlideInfo(
                format=properties["openslide.vendor"],
                bounds=_bounds(properties, *self._handle.dimensions),
                pixel_size=_pixel_size(properties),
            ),
            levels,
            background=_background(properties),
            icc_profile=self._handle.read_region((0, 0), 0, (0, 0)).info.get("icc_profile"),
            decoding_revision=int(is_any_rescaled(by_size, levels)),
        )

    def read_chunk(self, level: Level, column: int, row: int, shrink: int) -> Pixels:
        return on_background(self._read_rgba(level, column, row), self.background)

    def close(self) -> None:
        self._handle.close()

    def _stated_scale(self, index: int) -> Scale | None:
        is_stated = self._handle.properties["openslide.vendor"] in VENDORS_WITH_SCALES
        return (self._downsamples[index],) * 2 if is_stated else None

    def _read_rgba(self, level: Level, column: int, row: int) -> Pixels:
        scale = self._downsamples[level.index]
        corner = round(column * level.chunk_width * scale), round(row * level.chunk_height * scale)
        size = level.chunk_width, level.chunk_height
        try:
            region = self._handle.read_region(corner, level.index, size)
        except OpenSlideError:
            # A handle that failed once fails ever after, so the fault may have been another chunk's.
            handle = self._reopen()
            try:
                region = handle.read_region(corner, level.index, size)
            except OpenSlideError as error:
                handle.close()
                raise UnreadableChunkError from error
            self._handle = handle  # the old one closes when the last thread lets go of it
        return np.asarray(region)

    def _reopen(self) -> OpenSlide:
        try:
            return OpenSlide(self._path)
        except OpenSlideError as error:
            raise corrupt_slide("it no longer opens") from error

    def _level(self, index: int, properties: Mapping[str, str]) -> Level:
        full_width, full_height = self._handle.dimensions
        width, height = self._handle.level_dimensions[index]
        chunk = [
            int(properties.get(f"openslide.level[{index}].tile-{side}", 0)) for side in ("width", "height")
        ]
        if not all(side in USUAL_CHUNK_PX for side in chunk):
            chunk = [OTHER_CHUNK_PX, OTHER_CHUNK_PX]
        return Level(
            index, width, height, downsample(full_width, width), downsample(full_height, height), *chunk
        )


def _bounds(properties: Mapping[str, str], width: int, height: int) -> Rect:
    x, y = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    across = int(properties.get("openslide.bounds-width", width))
    down = int(properties.get("openslide.bounds-height", height))
    check_slide_size(across, down)
    if min(across, down) <= 0:
        raise corrupt_slide("it holds no scanned area")
    return Rect(x, y, across, down)


def _background(properties: Mapping[str, str]) -> Colour:
    """A dark one would pass for a margin or for ink, and blacken the tiles beside what was not scanned."""
    red, green, blue = bytes.fromhex(properties.get("openslide.background-color", "FFFFFF"))
    return (red, green, blue) if min(red, green, blue) >= 128 else WHITE


def _pixel_size(properties: Mapping[str, str]) -> PixelSize | None:
    if properties["openslide.vendor"] == "generic-tiff":  # where OpenSlide would believe 72 dpi
        x, y = (number(properties.get(f"tiff.{axis}Resolution", "")) for axis in "XY")
        return pixel_size_from_resolution(x, y, properties.get("tiff.ResolutionUnit", ""))
    x_um, y_um = (number(properties.get(f"openslide.mpp-{axis}", "")) for axis in "xy")
    return stated_pixel_size(x_um, y_um)
