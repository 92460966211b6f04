"""Drawn tiles with the colours and textures of stained tissue, which set the ranges of int8."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Optical density in red, green and blue (Ruifrok and Johnston, 2001).
_HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
_EOSIN = np.array([0.07, 0.99, 0.11])
_GLASS = 245


def draw_calibration_tiles(count: int, side_px: int) -> NDArray[np.uint8]:
    rng = np.random.default_rng(0)

    def noise(cells: float) -> NDArray[np.float32]:
        coarse = rng.standard_normal((round(cells), round(cells)), dtype=np.float32)
        return np.asarray(Image.fromarray(coarse).resize((side_px, side_px), Image.Resampling.BICUBIC))

    def draw() -> NDArray[np.uint8]:
        tissue = np.clip(3 * (noise(rng.uniform(3, 20)) + rng.uniform(-0.5, 2)), 0, 1)
        nuclei = np.clip(3 * (noise(rng.uniform(16, 40)) - rng.uniform(0, 1.5)), 0, 1)
        grain = np.exp(0.25 * noise(side_px * rng.uniform(0.3, 0.8)))
        haematoxylin = rng.uniform(0.1, 0.6) + rng.uniform(0.6, 2) * nuclei
        eosin = rng.uniform(0.1, 0.8) * np.exp(0.3 * noise(30))
        density = haematoxylin[..., None] * _HAEMATOXYLIN + eosin[..., None] * _EOSIN
        pixels: NDArray[np.uint8] = (_GLASS * np.exp(-density * (tissue * grain)[..., None])).astype(np.uint8)
        return pixels

    return np.stack([draw() for _ in range(count)])
