"""PatchCamelyon's patches, and the features of their augmented views."""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn.utils import fuse_conv_bn_eval

from milscope.schemas.features import FeatureSpec
from milscope.storage.atomic import atomic_file
from milscope_models.encoders.loading import load_encoder

Pixels = NDArray[np.uint8]

# Optical densities of haematoxylin, eosin and a residual (Ruifrok and Johnston, 2001).
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]], dtype=np.float32)
BATCH_PATCHES = 16


def read_patches(archive: Path) -> tuple[Pixels, NDArray[np.bool_]]:
    """The JPEG files under normal/ and tumour/, and which of them are tumour."""
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.endswith(".jpg"))
        pixels = np.stack([np.asarray(Image.open(io.BytesIO(files.read(name)))) for name in names])
    return pixels, np.array([name.startswith("tumour/") for name in names])


def optical_density(pixels: Pixels) -> NDArray[np.float32]:
    return -np.log((pixels.astype(np.float32) + 1) / 256)


def augment(patch: Pixels, view: int, rng: np.random.Generator) -> Pixels:
    """The patch as another slide might show it. View 0 is only compressed as a scanner would."""
    image, quality = Image.fromarray(patch), 90
    if view:
        turned = np.rot90(patch[:: -1 if view & 4 else 1], view % 4)
        strengths = np.exp(rng.normal(0, 0.15, 3) + rng.normal(0, 0.12))
        mixing = np.linalg.inv(STAINS) @ np.diag(strengths) @ (STAINS + rng.normal(0, 0.04, (3, 3)))
        restained = 256 * np.exp(-optical_density(turned) @ mixing - rng.normal(0, 0.02, 3)) - 1
        image = Image.fromarray(restained.round().clip(0, 255).astype(np.uint8))
        quality = int(rng.integers(75, 96))
    size = image.size
    if view and rng.random() < 0.4:  # scanned finer, and reduced again by the tile reader
        image = image.resize((2 * size[0], 2 * size[1]), Image.Resampling.LANCZOS)
    image.save(compressed := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(compressed).resize(size, Image.Resampling.BILINEAR))


@torch.no_grad()
def embed(pixels: Pixels, spec: FeatureSpec) -> NDArray[np.float32]:
    """In bfloat16, which is over twice as quick and moves a feature by a hundredth of its spread."""
    encoder = load_encoder(spec.encoder, spec.tile_px)
    for block in list(encoder.modules()):
        for convolution, norm in (("conv1", "bn1"), ("conv2", "bn2")):
            if hasattr(block, convolution):
                fused = fuse_conv_bn_eval(getattr(block, convolution), getattr(block, norm))
                block.add_module(convolution, fused.to(torch.bfloat16, memory_format=torch.channels_last))
                block.add_module(norm, torch.nn.Identity())
    with torch.autocast("cpu", torch.bfloat16):
        return torch.cat([encoder(batch) for batch in torch.from_numpy(pixels).split(BATCH_PATCHES)]).numpy()


def view_features(pixels: Pixels, view: int, spec: FeatureSpec, cache: Path) -> NDArray[np.float32]:
    """The features of one view of every patch. They are the slow part, so they are kept."""
    path = cache / f"view_{view}.npy"
    if not path.exists():
        rng = np.random.default_rng(view)
        augmented = np.stack([augment(patch, view, rng) for patch in pixels])
        with atomic_file(path) as partial:
            np.save(partial, embed(augmented, spec))
    features: NDArray[np.float32] = np.load(path)
    return features
