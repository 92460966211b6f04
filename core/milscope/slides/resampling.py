"""Put a level's chunks together, and read any region at any scale, in bounded memory and around damage."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from PIL import Image

from milscope.slides.slide import Colour, Level, Pixels, Slide

Box = tuple[float, float, float, float]  # left, top, right and bottom, in level-0 pixels
MAX_SOURCE_PIXELS = 2**22


@dataclass(frozen=True)
class ChunkGrid:
    """A level as it is decoded, in pixels of that scale."""

    width: int
    height: int
    chunk_width: int
    chunk_height: int
    downsample_x: float
    downsample_y: float

    @classmethod
    def of(cls, level: Level, shrink: int = 1) -> Self:
        return cls(
            -(-level.width // shrink),
            -(-level.height // shrink),
            level.chunk_width // shrink,
            level.chunk_height // shrink,
            level.downsample_x * shrink,
            level.downsample_y * shrink,
        )

    def assemble(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        chunk_at: Callable[[int, int], Pixels],
        background: Colour,
    ) -> Pixels:
        """`chunk_at(column, row)` is called once for each chunk under the rectangle."""
        pixels = np.empty((height, width, 3), np.uint8)
        if x < 0 or y < 0 or x + width > self.width or y + height > self.height:
            pixels[:] = background
        columns = overlaps(x, width, self.chunk_width, self.width)
        for row, chunk_rows, rows in overlaps(y, height, self.chunk_height, self.height):
            for column, chunk_columns, own_columns in columns:
                pixels[rows, own_columns] = chunk_at(column, row)[chunk_rows, chunk_columns]
        return pixels


def overlaps(start: int, length: int, chunk_px: int, level_px: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each chunk under a span, and their overlap within the chunk and within the span."""
    found = []
    position, end = max(start, 0), min(start + length, level_px)
    while position < end:
        chunk, within = divmod(position, chunk_px)
        count = min(chunk_px - within, end - position)
        found.append(
            (chunk, slice(within, within + count), slice(position - start, position - start + count))
        )
        position += count
    return found


class Resampler:
    """Where a coarse level is damaged it reads a finer one.

    What no level holds becomes background, and is noted in `damaged`.
    """

    def __init__(self, slide: Slide, resample: Image.Resampling = Image.Resampling.BOX) -> None:
        self._slide = slide
        self._resample = resample
        self.damaged: set[Box] = set()

    def read(self, box: Box, size_px: tuple[int, int], level: Level | None = None) -> Image.Image:
        left, top, right, bottom = box
        scale = (right - left) / size_px[0], (bottom - top) / size_px[1]
        level = level or self._slide.best_level(*scale)
        shrink = level.best_shrink(*scale)
        grid = ChunkGrid.of(level, shrink)
        left, right = left / grid.downsample_x, right / grid.downsample_x
        top, bottom = top / grid.downsample_y, bottom / grid.downsample_y
        x, y = math.floor(left), math.floor(top)
        width, height = math.ceil(right) - x, math.ceil(bottom) - y
        if width * height > MAX_SOURCE_PIXELS and size_px != (1, 1):
            # Cut along chunks, so that a strip is not decoded again for each half of it.
            is_tall = height / grid.chunk_height > width / grid.chunk_width
            return self._read_halves(box, size_px, level, size_px[0] == 1 or (is_tall and size_px[1] > 1))
        if width * height > 4 * MAX_SOURCE_PIXELS:
            return self.read(box, (2, 2), level).reduce(2)
        pixels = grid.assemble(
            x, y, width, height, partial(self._chunk, level, shrink), self._slide.background
        )
        return Image.fromarray(pixels).resize(
            size_px, self._resample, (left - x, top - y, right - x, bottom - y)
        )

    def _read_halves(self, box: Box, size_px: tuple[int, int], level: Level, stacked: bool) -> Image.Image:
        (left, top, right, bottom), (width, height) = box, size_px
        whole = Image.new("RGB", size_px)
        if stacked:
            half = height // 2
            middle = top + (bottom - top) * half / height
            whole.paste(self.read((left, top, right, middle), (width, half), level))
            whole.paste(self.read((left, middle, right, bottom), (width, height - half), level), (0, half))
        else:
            half = width // 2
            middle = left + (right - left) * half / width
            whole.paste(self.read((left, top, middle, bottom), (half, height), level))
            whole.paste(self.read((middle, top, right, bottom), (width - half, height), level), (half, 0))
        return whole

    def _chunk(self, level: Level, shrink: int, column: int, row: int) -> Pixels:
        slide = self._slide
        decode = partial(slide.read_chunk, level, column, row, shrink)
        pixels = slide.recent_chunks.get((level.index, shrink, column, row), decode)
        if pixels is not None:
            return pixels
        across, down = level.chunk_width * level.downsample_x, level.chunk_height * level.downsample_y
        box = column * across, row * down, (column + 1) * across, (row + 1) * down
        width, height = level.chunk_width // shrink, level.chunk_height // shrink
        if position := slide.levels.index(level):
            return np.asarray(self.read(box, (width, height), slide.levels[position - 1]))
        self.damaged.add(box)
        return np.broadcast_to(np.array(slide.background, np.uint8), (height, width, 3))
