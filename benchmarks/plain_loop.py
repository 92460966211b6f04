"""The baseline: OpenSlide, PIL and eager PyTorch behind a DataLoader. Prints tiles per second.

    python -m benchmarks.plain_loop SLIDE ENCODER TILES.npz

It is handed the tiles that milscope chose, so it pays for no tissue detection and no classifier.
"""

import sys
import time
from pathlib import Path

import joblib
import numpy as np
import openslide
import timm
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from milscope_models.encoders.files import find_files
from milscope_models.encoders.loading import resolve_encoder


class SlideTiles(Dataset[torch.Tensor]):
    def __init__(self, slide: Path, tiles: Path, prepare: transforms.Compose) -> None:
        with np.load(tiles) as arrays:
            self.corners_px, self.footprint_px = (
                arrays["corners_px"].tolist(),
                arrays["footprint_px"].tolist(),
            )
        self.slide, self.prepare = openslide.OpenSlide(slide), prepare

    def __len__(self) -> int:
        return len(self.corners_px)

    def __getitem__(self, index: int) -> torch.Tensor:
        region = self.slide.read_region(self.corners_px[index], 0, self.footprint_px)
        image: torch.Tensor = self.prepare(region.convert("RGB"))
        return image


def tiles_per_second(slide: Path, encoder_name: str, tiles: Path) -> float:
    spec = resolve_encoder(encoder_name)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = timm.create_model(f"local-dir:{find_files(spec.name).folder}", pretrained=True, num_classes=0)
    network.eval().to(device)
    steps = [transforms.Resize(224), transforms.ToTensor(), transforms.Normalize(spec.mean, spec.std)]
    dataset = SlideTiles(slide, tiles, transforms.Compose(steps))
    # One reader on two cores, most of the cores on a machine with a GPU.
    loader = DataLoader(dataset, batch_size=32, num_workers=max(1, joblib.cpu_count() * 3 // 4))
    started = time.perf_counter()
    with torch.inference_mode():
        for images in loader:
            network(images.to(device)).cpu()
    return len(dataset) / (time.perf_counter() - started)


if __name__ == "__main__":
    print(f"{tiles_per_second(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])):.1f}")
