"""The encoder on a GPU: half precision, with one batch's copy overlapping another's compute."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from milscope_models.devices import is_out_of_memory, naming_out_of_memory


class CudaEngine:
    def __init__(self, encoder: nn.Module, device: torch.device) -> None:
        self.arithmetic = "fp16"
        self.batch_size = 64
        self._device = device
        with naming_out_of_memory(device, "the encoder"):
            self._encoder = encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._fitting_tiles = self.batch_size
        self._computing = threading.Lock()

    def encode(self, pixels: Tensor) -> NDArray[np.float32]:
        on_device = self._upload(pixels)
        with self._computing, torch.inference_mode(), naming_out_of_memory(self._device, "even one tile"):
            while True:
                try:
                    return torch.cat(
                        [self._run(part.to(self._device)) for part in on_device.split(self._fitting_tiles)]
                    ).numpy()
                except RuntimeError as error:
                    if self._fitting_tiles == 1 or not is_out_of_memory(error):
                        raise
                self._fitting_tiles //= 2
                torch.cuda.empty_cache()  # cuBLAS and cuDNN cannot use the memory that torch keeps

    def _upload(self, pixels: Tensor) -> Tensor:
        if pixels.device.type == self._device.type:
            return pixels
        try:
            with beside_the_encoder(self._device):
                return pixels.pin_memory().to(self._device, non_blocking=True)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return pixels  # each part is then copied when its turn comes

    def _run(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self._device.type, dtype=torch.float16):
            features: Tensor = self._encoder(pixels)
        if not features.isfinite().all():  # some encoders overflow half precision
            features = self._encoder(pixels)
        return features.float().cpu()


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
