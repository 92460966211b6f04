"""Tiles decoded and resized on the GPU, a batch at a time, so that a few cores can keep it fed.

nvJPEG's pixels are close to libjpeg's but not the same, so only screening reads this way.
"""

import itertools
import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.io import ImageReadMode, decode_jpeg

from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.slides.damage import UnreadableChunkError
from milscope.slides.formats.jpeg import ADOBE_MARKER, START_OF_IMAGE
from milscope.slides.slide import Slide
from milscope_pipelines.features.embedding.batches import cpu_batches
from milscope_pipelines.features.engines.cuda import beside_the_encoder

Chunk = tuple[int, int]  # column, row
_MOST_MEAN_ERROR = 8  # of 255; a wrong colour space gives some 40
_RGB_START = START_OF_IMAGE + ADOBE_MARKER + b"\0"
_FRAME_MARKERS, _SCAN_MARKER = (0xC0, 0xC1), 0xDA


class GpuBatches:
    """The CPU still reads a tile that overhangs the slide's edge, and a batch with a damaged chunk."""

    def __init__(self, slide: Slide, tiles: Tiles, spec: FeatureSpec, device: torch.device) -> None:
        self._slide, self._spec, self._device = slide, spec, device
        level = self._level = slide.best_level(
            tiles.width_px / spec.uncropped_px, tiles.height_px / spec.uncropped_px
        )
        downsample = np.array([level.downsample_x, level.downsample_y])
        self._corners = np.rint(tiles.corners_px / downsample).astype(int)
        self._size = np.rint((tiles.width_px, tiles.height_px) / downsample).astype(int)
        self._chunk_size = np.array([level.chunk_width, level.chunk_height])
        self._on_cpu = cpu_batches(slide, tiles, spec, is_rounded=True)
        self._decoding = threading.Lock()  # torchvision has one decoder, and this bounds the memory too
        self._agrees: bool | None = None  # with the CPU's decoder, once that is known

    def __call__(self, indices: Sequence[int]) -> tuple[list[int], Tensor]:
        is_inside = (
            self._corners[list(indices)] + self._size <= (self._level.width, self._level.height)
        ).all(axis=1)
        inside, at_edge = (np.array(indices)[chosen].tolist() for chosen in (is_inside, ~is_inside))
        pixels = self._read(self._corners[inside]) if inside and self._agrees is not False else None
        if pixels is None:
            return self._on_cpu(indices)
        readable, edge_pixels = self._on_cpu(at_edge)
        if readable:
            with beside_the_encoder(self._device):
                pixels = torch.cat([pixels, edge_pixels.to(self._device)])[np.argsort(inside + readable)]
        return sorted(inside + readable), pixels

    def _read(self, corners: NDArray[np.int64]) -> Tensor | None:
        chunks = self._chunks_under(corners)
        streams = list(filter(None, (self._slide.jpeg_stream(self._level, *chunk) for chunk in chunks)))
        if len(streams) < len(chunks):
            return None
        # These errors mean a damaged chunk, one that nvJPEG refuses, or a full GPU. nvJPEG has a CUDA stream
        # of its own, so it must not be given memory that the encoder's stream has only just freed.
        with (
            suppress(IndexError, ValueError, RuntimeError, UnreadableChunkError),
            self._decoding,
            beside_the_encoder(self._device),
        ):
            encoded = [
                torch.frombuffer(_with_named_channels(stream), dtype=torch.uint8) for stream in streams
            ]
            decoded = torch.stack(decode_jpeg(encoded, ImageReadMode.RGB, self._device))
            if self._is_as_on_the_cpu(chunks[0], decoded[0]):
                return self._resized(self._cut_out(corners, chunks, decoded))
        return None

    def _is_as_on_the_cpu(self, chunk: Chunk, decoded: Tensor) -> bool:
        """The first chunk is decoded both ways, since decoders differ in how they tell RGB from YCbCr."""
        if decoded.shape[1:] != (self._level.chunk_height, self._level.chunk_width):
            return False
        if self._agrees is None:
            expected = self._slide.read_chunk(self._level, *chunk, 1)
            errors = np.abs(decoded.permute(1, 2, 0).float().cpu().numpy() - expected)
            self._agrees = bool(errors.mean() <= _MOST_MEAN_ERROR)
        return self._agrees

    def _chunks_under(self, corners: NDArray[np.int64]) -> list[Chunk]:
        first, last = corners // self._chunk_size, (corners + self._size - 1) // self._chunk_size
        chunks: set[Chunk] = set()
        for (left, top), (right, bottom) in zip(first.tolist(), last.tolist(), strict=True):
            chunks.update(itertools.product(range(left, right + 1), range(top, bottom + 1)))
        return list(chunks)

    def _cut_out(self, corners: NDArray[np.int64], chunks: list[Chunk], decoded: Tensor) -> Tensor:
        """Gather the whole batch at once: (chunks, 3, height, width) -> (tiles, height, width, 3)."""
        columns, x = np.divmod(corners[:, 0, None, None] + np.arange(self._size[0]), self._chunk_size[0])
        rows, y = np.divmod(
            corners[:, 1, None, None] + np.arange(self._size[1])[:, None], self._chunk_size[1]
        )
        first = np.min(chunks, axis=0)
        chunk_at = np.zeros(np.max(chunks, axis=0) - first + 1, np.int64)
        chunk_at[*(chunks - first).T] = np.arange(len(chunks))
        table, column, row, within_x, within_y = (
            torch.from_numpy(each).to(self._device)
            for each in (chunk_at, columns - first[0], rows - first[1], x, y)
        )
        return decoded[table[column, row], :, within_y, within_x]

    def _resized(self, pixels: Tensor) -> Tensor:
        spec, kept = self._spec, self._spec.kept_by_crop
        images = pixels.permute(0, 3, 1, 2).float()
        images = interpolate(images, spec.uncropped_px, mode=spec.encoder.resize_filter, antialias=True)
        return images[:, :, kept, kept].round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()


def _with_named_channels(stream: bytes) -> bytearray:
    """Name the channels of an RGB stream R, G and B, as libjpeg does. Aperio numbers them.

    Decoders tell RGB from YCbCr either by these names or by the Adobe marker, and the stream then has both.
    """
    named = bytearray(stream)
    if not stream.startswith(_RGB_START):
        return named
    at, frame_at = len(START_OF_IMAGE), None
    while stream[at + 1] != _SCAN_MARKER:
        if stream[at + 1] in _FRAME_MARKERS:
            frame_at = at
        at += 2 + int.from_bytes(stream[at + 2 : at + 4])
    if frame_at and stream[at + 4] == 3:  # one scan holds all three channels
        named[frame_at + 10 : frame_at + 19 : 3] = named[at + 5 : at + 11 : 2] = b"RGB"
    return named
