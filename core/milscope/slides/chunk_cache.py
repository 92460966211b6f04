"""Decoded chunks, shared between threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from milscope.slides.damage import UnreadableChunkError

ENTRY_OVERHEAD_BYTES = 512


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
