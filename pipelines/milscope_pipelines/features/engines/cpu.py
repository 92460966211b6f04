"""The encoder on a CPU: OpenVINO, with one stream a core."""

import mmap
from pathlib import Path
from queue import SimpleQueue
from typing import Any, cast

import numpy as np
import openvino
import torch
from numpy.typing import NDArray
from openvino import opset13 as ops
from torch import Tensor

from milscope.schemas.features import FeatureSpec
from milscope_models.compact.network import CompactNetwork, Convolution, Stage
from milscope_models.encoders.loading import load_encoder
from milscope_pipelines.features.engines.compiling import CpuArithmetic, compiled_graph

COMPACT_BATCH_TILES = 16


# Builds a compact encoder's OpenVINO graph layer by layer, which takes a tenth of the time of tracing it.


def compact_graph(spec: FeatureSpec, batch_size: int) -> openvino.Model:
    """uint8 (tiles, side, side, 3) -> (tiles, features), as `TileEncoder` and `CompactNetwork` compute it."""
    encoder, side_px = load_encoder(spec.encoder, spec.tile_px), spec.tile_px
    network: CompactNetwork = encoder.backbone
    pixels = ops.parameter([batch_size, side_px, side_px, 3], np.uint8)
    rows = ops.convert(ops.reshape(pixels, [batch_size, side_px, 3 * side_px], False), np.float32)
    rows = ops.divide(ops.subtract(rows, encoder.mean.numpy()), encoder.std.numpy())
    images = ops.transpose(ops.reshape(rows, [batch_size, side_px, side_px, 3], False), [0, 3, 1, 2])

    maps = [ops.relu(_convolved(images, network.stem))]
    for stage in cast(list[Stage], network.stages):
        reduced = ops.relu(_convolved(maps[-1], stage.reduce))
        maps.append(ops.relu(ops.add(reduced, _convolved(reduced, stage.refine))))
    maps[-1] = ops.relu(_convolved(maps[-1], network.widen))
    return openvino.Model(ops.concat([ops.reduce_mean(each, [2, 3]) for each in maps[1:]], 1), [pixels])


def _convolved(images: Any, layer: Convolution) -> Any:
    settings = layer.convolve
    assert settings.bias is not None  # the batch normalisation has been folded in
    stride, padding = list(settings.stride), list(settings.padding)
    convolved = ops.convolution(images, settings.weight.numpy(), stride, padding, padding, [1, 1])
    return ops.add(convolved, settings.bias.numpy().reshape(1, -1, 1, 1))


class CpuEngine:
    def __init__(self, spec: FeatureSpec, arithmetic: CpuArithmetic, cache: Path, threads: int) -> None:
        self.arithmetic: str = arithmetic
        self.batch_size = 4 if arithmetic == "int8" and spec.tile_px > 160 else 8  # more spill from the cache
        options = {
            "INFERENCE_PRECISION_HINT": "f32",  # or newer processors would silently use bf16
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # other workers may share the machine
        }
        core, self._weights = openvino.Core(), None
        if spec.encoder.is_compact:
            self.batch_size = COMPACT_BATCH_TILES
            model = compact_graph(spec, self.batch_size)
        else:
            graph = compiled_graph(spec, arithmetic, self.batch_size, cache)
            with graph.with_suffix(".bin").open("rb") as file:
                self._weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            weights = openvino.Tensor(np.frombuffer(self._weights, np.uint8), shared_memory=True)
            model = core.read_model(graph.read_text(), weights)
        compiled = core.compile_model(model, "CPU", options)
        self._idle: SimpleQueue[openvino.InferRequest] = SimpleQueue()
        for _ in range(threads):
            self._idle.put(compiled.create_infer_request())
        # OpenVINO's bindings set themselves up on first use, and deadlock if two threads get there at once.
        self.encode(torch.zeros(1, spec.tile_px, spec.tile_px, 3, dtype=torch.uint8))
        if self._weights:
            self._weights.madvise(mmap.MADV_DONTNEED)  # it has now copied most of them into its own layout

    def encode(self, pixels: Tensor) -> NDArray[np.float32]:
        request = self._idle.get()
        try:
            # The graph's batch has a fixed size: rows past these tiles are computed and dropped.
            request.get_input_tensor().data[: len(pixels)] = pixels.numpy()
            request.infer(share_outputs=True)
            return np.array(request.get_output_tensor().data[: len(pixels)])
        finally:
            self._idle.put(request)
