"""Read a model's tiles, decoding each of the file's chunks once."""

import threading
from functools import partial

import numpy as np
from numpy.typing import NDArray

from milscope.geometry import Tiles
from milscope.slides.damage import UnreadableChunkError
from milscope.slides.resampling import ChunkGrid, Resampler
from milscope.slides.slide import ChunkCache, Pixels, Slide

CACHE_BYTES = 320 * 2**20  # a row of 512 px chunks across 200,000 px
# A scanner's "10x" level has 0.9 to 1.05 µm a pixel. The next finer one has up to 16 times the pixels.
NEARLY_AS_FINE = 1.08


class TileReader:
    """Reads tiles from the coarsest level that is as fine as `tile_px` needs, without resizing them.

    Threads may call `read` together, in about reading order. A chunk is freed as soon as the last tile
    on it has been read, so little more than one row of chunks is ever held.
    """

    def __init__(self, slide: Slide, tiles: Tiles, tile_px: int, fewest_pixels: bool = False) -> None:
        """With `fewest_pixels`, a level nearly as fine will do, and JPEG is decoded at a reduced scale."""
        self._slide = slide
        self._tiles = tiles
        needed_px = tile_px / NEARLY_AS_FINE if fewest_pixels else tile_px
        scale = tiles.width_px / needed_px, tiles.height_px / needed_px
        self._level = slide.best_level(*scale)
        self._shrink = self._level.best_shrink(*scale) if fewest_pixels else 1
        grid = self._grid = ChunkGrid.of(self._level, self._shrink)
        self.width = round(tiles.width_px / grid.downsample_x)
        self.height = round(tiles.height_px / grid.downsample_y)
        self._corners = np.rint(tiles.corners_px / (grid.downsample_x, grid.downsample_y)).astype(np.int64)
        self._uses_left = _count_uses(grid, self._corners, (self.width, self.height))
        self._lock = threading.Lock()
        # Strips are as wide as the slide, and a row of tiles must not push out its own.
        under_one_tile = 3 * (self.width + 2 * grid.chunk_width) * (self.height + 2 * grid.chunk_height)
        self.cache = ChunkCache(max(CACHE_BYTES, under_one_tile))

    def read(self, index: int) -> Pixels | None:
        """A new array of shape (height, width, 3), or None if the tile touches damage."""
        x, y = self._corners[index].tolist()
        try:
            return self._grid.assemble(x, y, self.width, self.height, self._chunk, self._slide.background)
        except UnreadableChunkError:
            return self._read_from_finer_level(index)

    def _chunk(self, column: int, row: int) -> Pixels:
        key = row, column
        pixels = self.cache.get(key, partial(self._slide.read_chunk, self._level, column, row, self._shrink))
        if pixels is None:
            raise UnreadableChunkError
        with self._lock:
            self._uses_left[key] = left = self._uses_left[key] - 1
        if left <= 0:
            self.cache.discard(key)
        return pixels

    def _read_from_finer_level(self, index: int) -> Pixels | None:
        if self._level is self._slide.levels[0]:
            return None
        x, y = self._tiles.corners_px[index].tolist()
        resampler = Resampler(self._slide)
        box = x, y, x + self._tiles.width_px, y + self._tiles.height_px
        image = resampler.read(box, (self.width, self.height), self._slide.levels[0])
        return None if resampler.damaged else np.array(image)


def _count_uses(grid: ChunkGrid, corners: NDArray[np.int64], size: tuple[int, int]) -> NDArray[np.int32]:
    """How many of the tiles lie on each chunk, by row and column."""
    chunk = np.array([grid.chunk_width, grid.chunk_height])
    count = -(-np.array([grid.width, grid.height]) // chunk)
    left, top = np.clip(corners // chunk, 0, count).T
    right, bottom = np.clip(-(-(corners + size) // chunk), 0, count).T
    steps = np.zeros(count[::-1] + 1, np.int32)
    for rows, columns, step in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        np.add.at(steps, (rows, columns), step)
    return steps.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
