"""Put a rectangle of a level together from its chunks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from milscope.slides.slide import Colour, Level, Pixels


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
