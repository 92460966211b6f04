"""The encoder on a GPU: half precision, with one batch's copy overlapping another's compute."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from milscope_models.devices import is_out_of_memory, naming_out_of_memory

_LARGEST_BATCH = 64


class CudaEngine:
    """Takes the memory that it needs when it is made, with the largest batch that fits."""

    def __init__(self, encoder: nn.Module, tile_px: int, device: torch.device) -> None:
        self.arithmetic = "fp16"
        self.batch_size = _LARGEST_BATCH
        self._device = device
        self._computing = threading.Lock()
        with naming_out_of_memory(device, "the encoder"):
            self._encoder = encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        with naming_out_of_memory(device, "even one tile"), torch.no_grad():
            while not self._prepare(tile_px):
                self.batch_size //= 2
                torch.cuda.empty_cache()  # cuBLAS and cuDNN cannot use what torch keeps

    def encode(self, pixels: Tensor) -> NDArray[np.float32]:
        with naming_out_of_memory(self._device, "a batch of tiles"), torch.no_grad():
            pixels = self._upload(pixels)
            with self._computing:
                # The batch has a fixed size: rows past these tiles are computed and dropped.
                self._batch[: len(pixels)] = pixels
                features = self._run()[: len(pixels)].cpu().numpy()
                for row in np.flatnonzero(~np.isfinite(features).all(axis=1)):  # half precision overflowed
                    features[row] = self._encoder(self._batch[row : row + 1])[0].cpu().numpy()
        return features

    def _prepare(self, tile_px: int) -> bool:
        """Return False if a smaller batch should be tried."""
        try:
            shape = self.batch_size, tile_px, tile_px, 3
            self._batch = torch.zeros(shape, dtype=torch.uint8, device=self._device)
            self._run = _recorded(self._in_half_precision, self._device)
        except RuntimeError as error:
            if self.batch_size == 1 or not is_out_of_memory(error):
                raise
            return False
        return True

    def _in_half_precision(self) -> Tensor:
        with torch.autocast(self._device.type, dtype=torch.float16, cache_enabled=False):
            features: Tensor = self._encoder(self._batch)
        return features.float()

    def _upload(self, pixels: Tensor) -> Tensor:
        if pixels.device.type == self._device.type:
            return pixels
        try:
            with beside_the_encoder(self._device):
                return pixels.pin_memory().to(self._device, non_blocking=True)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return pixels  # it is then copied when its turn comes


def _recorded(compute: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Record the kernels of `compute` as a CUDA graph, and return a function that replays them.

    Launched one by one, each kernel would wait for Python's lock behind the threads that read tiles.
    """
    with beside_the_encoder(device):
        compute()  # loads the kernels, which cannot happen while recording
    if device.type != "cuda":
        return compute
    graph = torch.cuda.CUDAGraph()
    try:
        with beside_the_encoder(device), torch.cuda.graph(graph, stream=_side_stream(device)):
            output = compute()
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        return compute  # an encoder that waits for the GPU midway cannot be recorded

    def replay() -> Tensor:
        with torch.cuda.device(device):
            graph.replay()
        return output

    return replay


@contextmanager
def beside_the_encoder(device: torch.device) -> Iterator[None]:
    """Work that runs while another thread's batch is computed, and has finished when the block ends."""
    if device.type != "cuda":
        yield
        return
    stream = _side_stream(device)
    # Each new thread starts on GPU 0, and leaving a stream would otherwise take memory there.
    with torch.cuda.device(device), torch.cuda.stream(stream):
        try:
            yield
        finally:
            stream.synchronize()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Only one, because torch keeps freed memory apart for each stream."""
    return torch.cuda.Stream(device)
