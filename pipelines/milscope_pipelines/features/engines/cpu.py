"""The encoder on a CPU: OpenVINO, with one stream a core."""

import mmap
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import openvino
import torch
from numpy.typing import NDArray
from torch import Tensor

from milscope.schemas.features import FeatureSpec
from milscope_pipelines.features.engines.compact_graph import compact_graph
from milscope_pipelines.features.engines.compiling import CpuArithmetic, compiled_graph

COMPACT_BATCH_TILES = 16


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
