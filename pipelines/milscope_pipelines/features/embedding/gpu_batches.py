"""Tiles decoded and resized on the GPU, a batch at a time, so that a few cores can keep it fed.

nvJPEG's pixels are close to libjpeg's but not the same, so only screening reads this way.
"""

import itertools
import threading

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.io import ImageReadMode, decode_jpeg

from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.slides.assembly import overlaps
from milscope.slides.slide import Slide
from milscope_pipelines.features.embedding.batches import cpu_batches
from milscope_pipelines.features.engines.cuda import beside_the_encoder

Chunk = tuple[int, int]  # column, row
# For each chunk under a tile: the chunk, and their overlap within the chunk and within the tile.
Pieces = list[tuple[Chunk, tuple[slice, slice], tuple[slice, slice]]]


class GpuBatches:
    """A batch with any chunk that is not a plain, whole JPEG is read on the CPU, which judges damage."""

    def __init__(self, slide: Slide, tiles: Tiles, spec: FeatureSpec, device: torch.device) -> None:
        self._slide, self._spec, self._device = slide, spec, device
        self._level = slide.best_level(
            tiles.width_px / spec.uncropped_px, tiles.height_px / spec.uncropped_px
        )
        downsample = np.array([self._level.downsample_x, self._level.downsample_y])
        self._corners = np.rint(tiles.corners_px / downsample).astype(int)
        self._width, self._height = (
            np.rint((tiles.width_px, tiles.height_px) / downsample).astype(int).tolist()
        )
        self._on_cpu = cpu_batches(slide, tiles, spec, screening=True)
        self._decoding = threading.Lock()  # torchvision has one decoder, and this bounds the memory too

    def __call__(self, indices: range) -> tuple[list[int], Tensor]:
        corners = self._corners[indices]
        if (corners + np.array([self._width, self._height]) <= (self._level.width, self._level.height)).all():
            pieces = [self._pieces(x, y) for x, y in corners.tolist()]
            chunks = list({chunk for chunk, _, _ in itertools.chain(*pieces)})
            streams = list(filter(None, (self._slide.jpeg_stream(self._level, *chunk) for chunk in chunks)))
            if len(streams) == len(chunks):
                try:
                    # nvJPEG waits for no stream, so it must not get memory that the encoder has just freed.
                    with self._decoding, beside_the_encoder(self._device):
                        return list(indices), self._assemble(pieces, chunks, streams)
                except RuntimeError:  # a stream that nvJPEG refuses, or no room on the GPU
                    pass
        return self._on_cpu(indices)

    def _pieces(self, x: int, y: int) -> Pieces:
        rows = overlaps(y, self._height, self._level.chunk_height, self._level.height)
        columns = overlaps(x, self._width, self._level.chunk_width, self._level.width)
        return [
            ((column, row), (chunk_rows, chunk_columns), (own_rows, own_columns))
            for row, chunk_rows, own_rows in rows
            for column, chunk_columns, own_columns in columns
        ]

    def _assemble(self, pieces: list[Pieces], chunks: list[Chunk], streams: list[bytes]) -> Tensor:
        encoded = [torch.frombuffer(bytearray(stream), dtype=torch.uint8) for stream in streams]
        decoded = dict(zip(chunks, decode_jpeg(encoded, ImageReadMode.RGB, self._device), strict=True))
        batch = torch.empty(len(pieces), 3, self._height, self._width, device=self._device)
        for tile, tile_pieces in zip(batch, pieces, strict=True):
            for chunk, in_chunk, in_tile in tile_pieces:
                tile[:, *in_tile] = decoded[chunk][:, *in_chunk]
        spec, kept = self._spec, self._spec.kept_by_crop
        batch = interpolate(batch, spec.uncropped_px, mode=spec.encoder.resize_filter, antialias=True)
        return batch[:, :, kept, kept].round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()
