"""The encoder on a GPU: half precision, with one batch's copy overlapping another's compute."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from milscope.errors import ErrorCode, MilscopeError


class CudaEngine:
    def __init__(self, encoder: nn.Module, device: torch.device) -> None:
        self.arithmetic = "fp16"
        self.batch_size = 64
        self._device = device
        self._encoder = encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._fitting_tiles = self.batch_size
        self._computing = threading.Lock()

    def encode(self, pixels: Tensor) -> NDArray[np.float32]:
        on_device = self._upload(pixels)
        with self._computing, torch.inference_mode():
            while True:
                try:
                    return torch.cat(
                        [self._run(part.to(self._device)) for part in on_device.split(self._fitting_tiles)]
                    ).numpy()
                except torch.OutOfMemoryError as error:
                    if self._fitting_tiles == 1:
                        raise MilscopeError(
                            ErrorCode.OUT_OF_MEMORY,
                            f"{self._device} has too little free memory for even one tile. "
                            "Stop its other programs, or set MILSCOPE_DEVICE=cpu.",
                        ) from error
                    self._fitting_tiles //= 2

    def _upload(self, pixels: Tensor) -> Tensor:
        if pixels.device.type == self._device.type:
            return pixels
        # A stream of its own, so that this copy runs while another thread's batch is computed.
        stream = torch.cuda.Stream(self._device)
        try:
            with torch.cuda.stream(stream):
                on_device = pixels.pin_memory().to(self._device, non_blocking=True)
        except torch.OutOfMemoryError:
            return pixels  # each part is then copied when its turn comes
        stream.synchronize()
        return on_device

    def _run(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self._device.type, dtype=torch.float16):
            features: Tensor = self._encoder(pixels)
        if not features.isfinite().all():  # some encoders overflow half precision
            features = self._encoder(pixels)
        return features.float().cpu()
