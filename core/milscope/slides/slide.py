"""An open slide, whatever its format: a pyramid of levels, each a grid of chunks.

A chunk is what a file decodes in one piece, such as a TIFF tile or strip. "Tile" is kept for what a
model sees.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from milscope.schemas.base import Notice
from milscope.schemas.slide import SlideInfo
from milscope.slides.damage import UnreadableChunkError

ENTRY_OVERHEAD_BYTES = 512
Pixels = NDArray[np.uint8]  # (height, width, 3), RGB
Colour = tuple[int, int, int]
Scale = tuple[float, float]  # how many times coarser than full size, across and down
WHITE: Colour = (255, 255, 255)
RECENT_CHUNK_BYTES = 32 * 2**20
# Files round the sizes of their levels, so a level this much too coarse still counts as fine enough.
SCALE_TOLERANCE = 1.01
MAX_PADDING_PX = 1024  # of a level with small chunks; otherwise, one chunk


class _Entry:
    __slots__ = ("decoding", "pixels", "size_bytes")

    def __init__(self) -> None:
        self.decoding = threading.Lock()
        self.pixels: NDArray[np.uint8] | None = None
        self.size_bytes = 0  # until it has been decoded, or has failed to


class ChunkCache:
    """Keeps the most recently used chunks, up to a size but at least one.

    Threads that want the same chunk wait for one decoding of it.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity_bytes = capacity_bytes
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self.size_bytes = 0

    def get(self, key: Hashable, decode: Callable[[], NDArray[np.uint8]]) -> NDArray[np.uint8] | None:
        """The chunk's pixels, or None if it is unreadable."""
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                entry = self._entries[key] = _Entry()
            else:
                self._entries.move_to_end(key)
        with entry.decoding:
            if not entry.size_bytes:
                try:
                    entry.pixels = decode()
                    size_bytes = entry.pixels.nbytes
                except UnreadableChunkError:
                    size_bytes = 0
                self._admit(key, entry, size_bytes + ENTRY_OVERHEAD_BYTES)
        return entry.pixels

    def discard(self, key: Hashable) -> None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self.size_bytes -= entry.size_bytes

    def _admit(self, key: Hashable, entry: _Entry, size_bytes: int) -> None:
        with self._lock:
            entry.size_bytes = size_bytes
            if self._entries.get(key) is entry:
                self.size_bytes += size_bytes
            while self.size_bytes > self._capacity_bytes and len(self._entries) > 1:
                self.size_bytes -= self._entries.popitem(last=False)[1].size_bytes


@dataclass(frozen=True)
class Level:
    index: int  # the format's own number for it
    width: int
    height: int
    downsample_x: float
    downsample_y: float
    chunk_width: int
    chunk_height: int
    max_shrink: int = 1  # its chunks can be decoded at a half, a quarter... down to this much smaller

    def fits(self, downsample_x: float, downsample_y: float, shrink: int = 1) -> bool:
        """Whether, shrunk, it is still at least as fine as the given downsamples."""
        return (
            self.downsample_x * shrink <= downsample_x * SCALE_TOLERANCE
            and self.downsample_y * shrink <= downsample_y * SCALE_TOLERANCE
        )

    def best_shrink(self, downsample_x: float, downsample_y: float) -> int:
        shrink = self.max_shrink
        while shrink > 1 and not self.fits(downsample_x, downsample_y, shrink):
            shrink //= 2
        return shrink


def downsample(full_px: int, level_px: int) -> float:
    """A level's downsample along one axis: a whole number if rounding its size explains the rest."""
    whole = max(1, round(full_px / level_px))
    return whole if abs(full_px / whole - level_px) < 1 else full_px / level_px


def at_stated_scale(level: Level, full: Level, stated: Scale | None) -> Level:
    """The level with the scale that its file states, since its size can count padding.

    The scale from its size stays if the stated one is only that rounded, or if no padding explains the
    stated one: some writers give every level the pixel size of the first.
    """
    if stated is None or not all(SCALE_TOLERANCE < scale < math.inf for scale in stated):
        return level
    across, down = map(_without_rounding, stated, (level.downsample_x, level.downsample_y))
    axes = (
        (across, level.width - full.width / across, max(MAX_PADDING_PX, level.chunk_width)),
        (down, level.height - full.height / down, max(MAX_PADDING_PX, level.chunk_height)),
    )
    is_padded = any(abs(excess_px) >= 1 for _, excess_px, _ in axes)
    # The full level can be padded too, which leaves this one short.
    is_possible = all(-most_px / scale - 1 < excess_px <= most_px for scale, excess_px, most_px in axes)
    return replace(level, downsample_x=across, downsample_y=down) if is_padded and is_possible else level


def is_any_rescaled(by_size: list[Level], levels: list[Level]) -> bool:
    """Whether going by sizes alone would read some level at another scale than it has in `levels`."""
    return not set(pyramid(by_size)) <= set(levels)


def _without_rounding(stated: float, from_size: float) -> float:
    """Files state pixel sizes to a few digits, and most scales are whole numbers."""
    if math.isclose(stated, from_size, rel_tol=1e-5):  # the writer worked it out from the sizes
        return from_size
    for whole in (2 ** round(math.log2(stated)), round(stated)):
        if math.isclose(stated, whole, rel_tol=0.01):
            return float(whole)
    return from_size if math.isclose(stated, from_size, rel_tol=0.03) else stated


def spread_chunks(level: Level, count: int) -> list[tuple[int, int]]:
    """The (column, row) of up to `count` chunks, spread over a level."""
    columns, rows = -(-level.width // level.chunk_width), -(-level.height // level.chunk_height)
    numbers = np.unique(np.linspace(0, columns * rows - 1, count).round().astype(int))
    return [(number % columns, number // columns) for number in numbers.tolist()]


def pyramid(levels: Iterable[Level]) -> list[Level]:
    """The first level and those that can be it, reduced. A label or macro image has another shape."""
    full, *others = levels
    reduced = [
        level
        for level in others
        if level.width < full.width
        and abs(level.downsample_x / level.downsample_y - 1) < 0.01 + 1 / min(level.width, level.height)
    ]
    return [full, *sorted(reduced, key=lambda level: level.downsample_x)]


class Slide(ABC):
    """Reads are thread-safe.

    `decoding_revision` rises when a release changes the pixels that it reads from this file, so that features
    made from the earlier pixels are not reused. It is 0 for a file that is read as milscope 0.1.0 read it.
    """

    def __init__(
        self,
        info: SlideInfo,
        levels: list[Level],
        *,
        background: Colour = WHITE,
        icc_profile: bytes | None = None,
        warnings: Iterable[Notice] = (),
        decoding_revision: int = 0,
    ) -> None:
        self.info = info
        self.levels = levels  # finest first
        self.background = background
        self.icc_profile = icc_profile
        self.warnings = list(warnings)
        self.decoding_revision = decoding_revision
        self.recent_chunks = ChunkCache(RECENT_CHUNK_BYTES)

    @abstractmethod
    def read_chunk(self, level: Level, column: int, row: int, shrink: int) -> Pixels:
        """Decode one chunk, with any transparency filled by the background.

        A chunk at the level's edge may come padded. Raises UnreadableChunkError.
        """

    def jpeg_stream(self, level: Level, column: int, row: int) -> bytes | None:
        """A chunk as a JPEG file for another decoder, if it is stored as one and looks whole."""
        return None

    @abstractmethod
    def close(self) -> None: ...

    def best_level(self, downsample_x: float, downsample_y: float) -> Level:
        """The coarsest level that is at least as fine as asked for, or else the finest."""
        fitting = (level for level in reversed(self.levels) if level.fits(downsample_x, downsample_y))
        return next(fitting, self.levels[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
