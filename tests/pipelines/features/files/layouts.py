"""Writes feature files as the other tools do."""

import h5py
import numpy as np


def lattice(columns=6, rows=5, step=256, origin=(0, 0)):
    return np.argwhere(np.ones((columns, rows))) * step + origin


def write_clam(path, features, corners_px):
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = features.astype(np.float32), corners_px.astype(np.int32)
    return path


def write_trident(path, features, corners_px, *, encoder="uni_v1", patch_size=256, size=(4000, 3000)):
    """A 20x scan, tiled at 20x."""
    write_clam(path, features, corners_px)
    with h5py.File(path, "r+") as file:
        file["coords"].attrs.update(
            patch_size=patch_size,
            patch_size_level0=patch_size,
            target_magnification=20,
            level0_magnification=20,
            level0_width=size[0],
            level0_height=size[1],
        )
        if encoder:
            file["features"].attrs["encoder"] = encoder
    return path


def write_stamp(path, features, corners_um, *, extractor="uni", tile_um=128.0, size_name="tile_size_um"):
    with h5py.File(path, "w") as file:
        file["feats"], file["coords"] = features.astype(np.float16), corners_um.astype(np.float32)
        file.attrs.update({"extractor": extractor, "unit": "um", size_name: tile_um, "tile_size_px": 224})
    return path


def write_stamp_1(path, features, corners_in_tiles):
    with h5py.File(path, "w") as file:
        file["feats"], file["coords"] = features.astype(np.float16), (corners_in_tiles * 224).astype(int)
        file.attrs["extractor"] = "STAMP-extract-001_01-10-2023_mahmood-uni-56ef09b4"
    return path


def write_acmil(path, slides):
    with h5py.File(path, "w") as file:
        for name, (features, corners_px) in slides.items():
            group = file.create_group(name)
            group["feat"], group["coords"] = features.astype(np.float16), corners_px
            group.attrs["label"] = 0
    return path
