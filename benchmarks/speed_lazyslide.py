"""A peer: LazySlide's feature extraction, with the plain loop's network. Prints tiles of 128 µm a second.

    PYTHON_WITH_LAZYSLIDE -m benchmarks.speed_lazyslide SLIDE TIMM_ARCHITECTURE MOST_TILES

Finding the tissue and tiling it are not timed. It imports nothing of milscope, so that LazySlide can have
an environment of its own.
"""

import sys
import time

import joblib
import lazyslide
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torchvision.transforms import v2
from wsidata import open_wsi

TILE_UM = 128
PREPARE = v2.Compose(
    [
        v2.ToImage(),
        v2.Resize(224),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
    ]
)


def tiles_per_second(slide: str, architecture: str, most_tiles: int) -> float:
    network, wsi = timm.create_model(architecture, num_classes=0).eval(), open_wsi(slide)
    lazyslide.pp.find_tissues(wsi)
    lazyslide.pp.tile_tissues(wsi, round(TILE_UM / wsi.properties.mpp))
    wsi.shapes["tiles"] = wsi.shapes["tiles"].iloc[:most_tiles]
    readers, started = max(1, joblib.cpu_count() * 3 // 4), time.perf_counter()  # as the plain loop has
    lazyslide.tl.feature_extraction(wsi, network, transform=PREPARE, num_workers=readers, pbar=False)
    return len(wsi.shapes["tiles"]) / (time.perf_counter() - started)


if __name__ == "__main__":
    print(f"{tiles_per_second(sys.argv[1], sys.argv[2], int(sys.argv[3])):.1f}")
