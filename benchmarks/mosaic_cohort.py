"""The mosaic cohort: a folder of slides, with labels.csv (slide, label, split) and truth.csv (slide, x, y,
is_tumour)."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from benchmarks.starter.patches import PATCH_PX
from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.settings import Settings
from milscope_pipelines.features.embedding.embedder import Embedder


@dataclass(frozen=True)
class Mosaic:
    path: Path
    label: int  # 1 is tumour
    features: NDArray[np.float32]
    tiles: Tiles
    is_tumour: NDArray[np.bool_]  # of every patch: those with features first, then any that tiling left out

    def of_every_patch(self, tile_scores: ArrayLike) -> NDArray[np.float64]:
        return np.r_[tile_scores, np.zeros(len(self.is_tumour) - len(self.features))]


def read_split(folder: Path, split: str, source: FeatureSpec | Path) -> list[Mosaic]:
    """Embed the slides, or read the feature files that `milscope embed` wrote in a folder."""
    embedder = Embedder(Settings())
    labels = pd.read_csv(folder / "labels.csv").query("split == @split")
    truth = pd.read_csv(folder / "truth.csv").groupby("slide")
    mosaics = []
    for slide, label in zip(labels["slide"], labels["label"], strict=True):
        if isinstance(source, Path):
            with h5py.File(next(source.glob(f"features_*/{Path(slide).stem}.h5"))) as file:
                features, corners_px = file["features"][:], file["coords"][:]
        else:
            bag = embedder.embed(folder / slide, source)
            features, corners_px = np.asarray(bag.features), bag.tiles.corners_px
        patches = {(x, y): is_tumour for _, x, y, is_tumour in truth.get_group(slide).to_numpy()}
        found = [patches.pop(tuple(corner), 0) for corner in corners_px.tolist()]
        is_tumour = np.array([*found, *patches.values()], dtype=bool)
        tiles = Tiles(corners_px, PATCH_PX, PATCH_PX)
        mosaics.append(Mosaic(folder / slide, int(label == "tumour"), features, tiles, is_tumour))
    return mosaics
