"""The Histopathology Atlas: a third laboratory's sections of organs that are not lymph nodes."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.starter.patches import PATCH_PX, PATCH_UM, Pixels
from milscope.slides.opening import open_slide
from milscope.slides.tile_reader import TileReader
from milscope.tissue.tiling import plan_tiles

FOLDS = 3
TEST_CASE = "BS27"  # the duodenum on which the tests expect no call. Nothing learns from it.


@dataclass(frozen=True)
class AtlasSlide:
    path: Path
    case: str
    is_malignant: bool
    fold: int

    def sample_tiles(self, count: int) -> Pixels:
        """Return up to `count` random tiles of its tissue."""
        with open_slide(self.path) as slide:
            tiles = plan_tiles(slide, PATCH_UM, PATCH_PX).tiles
            tiles = tiles[np.sort(np.random.default_rng(0).permutation(len(tiles))[:count])]
            reader = TileReader(slide, tiles, PATCH_PX)
            images = [Image.fromarray(reader.read(index)) for index in range(len(tiles))]
        return np.stack([image.resize((PATCH_PX, PATCH_PX), Image.Resampling.BILINEAR) for image in images])


def read_atlas(table: Path) -> list[AtlasSlide]:
    """The H&E slides of a table with the columns slide, patient, label, organ and stain.

    Cases are dealt into the folds in the order of their organs.
    """
    with table.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["stain"] == "H&E"]
    cases = [case for _, case in sorted({(row["organ"], row["patient"]) for row in rows})]
    return [
        AtlasSlide(table.parent / row["slide"], case, row["label"] == "malignant", cases.index(case) % FOLDS)
        for row in rows
        for case in [row["patient"]]
    ]
