"""OME-Zarr 0.4 and 0.5, read by TensorStore. Unlike the zarr library, it has no codec that runs code."""

import math
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from milscope.geometry import Rect
from milscope.limits import check_slide_size
from milscope.schemas.slide import SlideInfo
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.channels import Samples, bits_in_use, not_brightfield, some_samples, to_8_bits
from milscope.slides.formats.ome import other_images_warnings
from milscope.slides.formats.zarr_layout import chunk_shape, red_green_blue, scans_in
from milscope.slides.slide import Level, Pixels, Slide, at_stated_scale, downsample, pyramid

Box = tuple[int, int, int, int]  # left, top, right and bottom, in a level's pixels
DYES = re.compile(r"dapi|hoechst|fitc|tritc|alexa|gfp|opal|\bcy ?\d|\baf ?\d{3}", re.IGNORECASE)
MIN_UNSCANNED_PX = 9  # the side of the smallest square of pure black that counts as not scanned
MIN_COMPARED_PX, MAX_COMPARED_PX = 8, 64  # the side of the square in which two levels are compared
MAX_NOISE_LEVELS = 16
MIN_GLASS_LEVEL = 190  # in every channel


class ZarrSlide(Slide):
    def __init__(self, root: Path) -> None:
        try:
            images = scans_in(root)
            image = max(images, key=lambda each: math.prod(each.arrays[0].shape[1:]))
            self._arrays = image.arrays
            channels, height, width = image.arrays[0].shape
            check_slide_size(width, height)
            levels = [self._level(index, width, height) for index in range(len(image.arrays))]
            stated = [np.divide(image.scale(level.index), image.scale(0)).tolist() for level in levels]
            super().__init__(
                SlideInfo(format="ome-zarr", bounds=Rect(0, 0, width, height), pixel_size=image.pixel_size),
                pyramid(map(at_stated_scale, levels, [levels[0]] * len(levels), stated)),
                warnings=other_images_warnings(len(images) - 1),
                decoding_revision=0 if image.is_first_plane else 1,
            )
        except (ValidationError, IndexError, ZeroDivisionError) as error:
            raise corrupt_slide("its OME-Zarr metadata cannot be read") from error
        if channels not in (3, 4):  # a fourth is taken for alpha, and is not read
            raise not_brightfield("is made of greyscale channels")
        if any(DYES.search(channel.label or "") for channel in image.channels):
            raise not_brightfield("has channels that are named for dyes")
        self._order = red_green_blue(image.channels)
        chunks = some_samples(self.levels[-1], partial(self._samples, self.levels[-1]))
        sample = [chunk[::4, ::4].copy() for chunk in chunks]
        self._bits = bits_in_use(8 * image.arrays[0].dtype.numpy_dtype.itemsize, 0, lambda: sample)
        self._shows_glass = _shows_glass([to_8_bits(each, self._bits) for each in sample])

    def read_chunk(self, level: Level, column: int, row: int, shrink: int) -> Pixels:
        pixels = to_8_bits(self._samples(level, column, row), self._bits)
        # Zarr has no transparency, so converters leave black where nothing was scanned. The background of a
        # fluorescence scan must stay black, since that is how it is recognised.
        if self._shows_glass and not pixels[::MIN_UNSCANNED_PX, ::MIN_UNSCANNED_PX].any(axis=2).all():
            np.copyto(pixels, np.array(self.background, np.uint8), where=_black_areas(pixels)[..., None])
        return pixels

    def close(self) -> None:
        """TensorStore keeps no file open."""

    def _samples(self, level: Level, column: int, row: int) -> Samples:
        x, y = column * level.chunk_width, row * level.chunk_height
        box = x, y, min(x + level.chunk_width, level.width), min(y + level.chunk_height, level.height)
        planes = self._read(level, box)
        fill = int(self._arrays[level.index].fill_value or 0)
        empty = [index for index, plane in enumerate(planes) if plane[0, 0] == fill and (plane == fill).all()]
        if empty and self._is_missing(level, box, empty, fill):
            raise UnreadableChunkError
        return np.dstack(planes)

    def _is_missing(self, level: Level, box: Box, channels: list[int], fill: int) -> bool:
        """Whether another level shows something in the middle of a chunk whose `channels` are empty.

        Zarr stores no file for an empty chunk, so a file that an interrupted copy left out looks like one.
        """
        size = np.subtract(box[2:], box[:2]) * (level.downsample_x, level.downsample_y)
        centre = np.add(box[2:], box[:2]) / 2 * (level.downsample_x, level.downsample_y)
        for other in reversed(self.levels):
            scale = other.downsample_x, other.downsample_y
            reach = np.minimum(size / scale / 4, MAX_COMPARED_PX / 2)
            if other is not level and reach.min() >= MIN_COMPARED_PX / 2:
                left, top, right, bottom = np.ravel([centre / scale - reach, centre / scale + reach]).astype(
                    int
                )
                with suppress(UnreadableChunkError):
                    planes = self._read(
                        other, (left, top, min(right, other.width), min(bottom, other.height))
                    )
                    return any(abs(np.median(planes[index]) - fill) > MAX_NOISE_LEVELS for index in channels)
        return False

    def _read(self, level: Level, box: Box) -> list[Samples]:
        """Return the red, green and blue planes."""
        left, top, right, bottom = box
        try:
            planes = self._arrays[level.index][:, top:bottom, left:right].read().result()
        except (ValueError, IndexError) as error:
            raise UnreadableChunkError from error
        return [planes[channel] for channel in self._order]

    def _level(self, index: int, full_width: int, full_height: int) -> Level:
        array = self._arrays[index]
        if (array.dtype, array.shape[0]) != (self._arrays[0].dtype, self._arrays[0].shape[0]):
            raise corrupt_slide("its levels differ in their channels")
        _, height, width = array.shape
        chunk_height, chunk_width = chunk_shape(array)[-2:]
        scale = downsample(full_width, width), downsample(full_height, height)
        return Level(index, width, height, *scale, chunk_width, chunk_height)


def _black_areas(pixels: Pixels) -> NDArray[np.bool_]:
    """Mark what is pure black, but for specks."""
    from scipy import ndimage  # slow to import, and every process that opens slides imports this module

    is_black: NDArray[np.bool_] = (pixels[..., 0] | pixels[..., 1] | pixels[..., 2]) == 0
    return is_black if is_black.all() else ndimage.grey_opening(is_black, MIN_UNSCANNED_PX)


def _shows_glass(chunks: list[Pixels]) -> bool:
    """Whether a tenth of the pixels that are not pure black are as bright as bare glass."""
    glass = sum(int((chunk.min(axis=2) > MIN_GLASS_LEVEL).sum()) for chunk in chunks)
    return 10 * glass > sum(int(chunk.any(axis=2).sum()) for chunk in chunks)
