"""Tiles as the encoder takes them."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.slides.slide import Slide
from milscope.slides.tile_reader import TileReader

# From tile indices to the indices that could be read, and their pixels: uint8 (tiles, side, side, 3).
ReadBatch = Callable[[range], tuple[list[int], Tensor]]


def cpu_batches(slide: Slide, tiles: Tiles, spec: FeatureSpec) -> ReadBatch:
    reader = TileReader(slide, tiles, spec.tile_px)

    def read_batch(indices: range) -> tuple[list[int], Tensor]:
        batch = np.empty((len(indices), spec.tile_px, spec.tile_px, 3), np.uint8)
        readable: list[int] = []
        for index in indices:
            if (pixels := reader.read(index)) is not None:
                batch[len(readable)] = _resized(pixels, spec)
                readable.append(index)
        return readable, torch.from_numpy(batch[: len(readable)])

    return read_batch


def _resized(pixels: NDArray[np.uint8], spec: FeatureSpec) -> NDArray[np.uint8]:
    """PIL's antialiased filter, which is part of the model, in torch's faster implementation."""
    size = (spec.tile_px, spec.tile_px)
    if pixels.shape[:2] == size:
        return pixels
    image = torch.from_numpy(np.require(pixels, requirements="CW"))[None].permute(0, 3, 1, 2)
    resized = interpolate(image, size, mode=spec.encoder.resize_filter, antialias=True)
    return resized[0].permute(1, 2, 0).numpy()
