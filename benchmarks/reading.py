"""Times the path from a slide's file to the encoder's batches: python -m benchmarks.reading SLIDE

The encoder costs nothing. milscope's time includes its checks for focus and ink, and storing their measures.
The rate on each core is by CPU time. The rate on all cores falls short of their sum if a step holds the GIL.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.plain_loop import TILE_UM, SlideTiles
from milscope.progress import ignore_progress
from milscope.schemas.features import FeatureSpec
from milscope.settings import Settings
from milscope_models.devices import keep_freed_memory, torch_threads
from milscope_models.encoders.loading import describe_encoder
from milscope_pipelines.features.embedding.embedder import Embedder

LOOP_TILES = 400


class FreeEngine:
    arithmetic, batch_size = "none", 64

    def encode(self, pixels: torch.Tensor) -> NDArray[np.float32]:
        return np.ones((len(pixels), 1), np.float32)


def print_rates(slide: Path, data_dir: Path) -> None:
    keep_freed_memory()
    encoder = describe_encoder("resnet18").model_copy(update={"weights_sha256": "0" * 64})
    spec = FeatureSpec(encoder=encoder, tile_um=TILE_UM, tile_px=224)
    embedder, engine = Embedder(Settings(data_dir=data_dir, device="cpu")), FreeEngine()
    with embedder.tiled(slide, spec, None, None, None, ignore_progress) as tiled, torch_threads(1):
        plain, count = (
            SlideTiles(slide, tiled.slide.info, tiled.plan.tiles, LOOP_TILES),
            len(tiled.plan.tiles),
        )
        started = time.process_time()
        loop_rate = sum(1 for _ in plain) / (time.process_time() - started)
        print(
            f"| Reading | Tiles/s on each core | Times the loop | Tiles/s on {embedder.cores.allowed} cores |"
        )
        print(f"|---|---|---|---|\n| plain loop | {loop_rate:.0f} | 1 | |")
        for name, is_screening in (("`exact` on a CPU", False), ("`fast` on a CPU, `exact` on a GPU", True)):
            started, cpu_started = time.perf_counter(), time.process_time()
            tiled.fill(tiled.store(engine, is_screening), engine, name, is_screening)
            each, overall = (
                count / (time.process_time() - cpu_started),
                count / (time.perf_counter() - started),
            )
            print(f"| {name} | {each:.0f} | {each / loop_rate:.1f} | {overall:.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_rates(Path(sys.argv[1]), Path(folder))
