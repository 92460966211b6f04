"""Repeats Table 2 of the TargetedMIL paper: finding epithelial nuclei, from each image's label alone.

python -m benchmarks.colon_nuclei colon.zip
"""

import argparse
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

from milscope_models.compact.augmentation import Augmentation
from milscope_models.compact.lessons import Lessons, PixelBag
from milscope_models.compact.training import Recipe, train_encoder
from milscope_models.devices import choose_device

SIDE_PX, FOLDS = 27, 5
MEMBERS = 3  # one network's score depends much on its seed
RECIPE = Recipe(
    steps=700,
    widths=(16, 24, 48, 64, 128),
    augmentation=Augmentation(shift=0.08, blur_px=0.8, compression=0, glass=0),
    batch_bags=8,
    bag_tiles=16,
    top_exponent=0.7,
)


@dataclass(frozen=True)
class Nuclei:
    pixels: Tensor
    is_epithelial: NDArray[np.bool_]  # for scoring only
    bags: list[PixelBag]  # one for each image, positive if it has an epithelial nucleus


def read_nuclei(archive: Path) -> Nuclei:
    patches, is_epithelial, bags = [], [], []
    with zipfile.ZipFile(archive) as files:
        for name, rows in pd.read_csv(files.open("nuclei.csv")).groupby("slide_id"):
            image = np.asarray(Image.open(files.open(f"images/{name}.png")).convert("RGB"))
            padded = np.pad(image, ((SIDE_PX // 2,) * 2, (SIDE_PX // 2,) * 2, (0, 0)), mode="reflect")
            centres = rows[["x", "y"]].to_numpy().astype(int).clip(0, len(image) - 1)
            own = (rows["cls"] == "epithelial").tolist()
            bags.append(PixelBag(len(patches) + torch.arange(len(rows)), int(any(own))))
            patches += [padded[y : y + SIDE_PX, x : x + SIDE_PX] for x, y in centres]
            is_epithelial += own
    return Nuclei(torch.from_numpy(np.stack(patches)), np.array(is_epithelial), bags)


def measure(nuclei: Nuclei, fold: int, recipe: Recipe, device: torch.device) -> tuple[float, float]:
    """Return the instance AUC-PR and F-score on the images of one fold, having learned from the others."""
    labels = [bag.label for bag in nuclei.bags]
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=recipe.seed).split(labels, labels)
    training, test = list(folds)[fold]
    lessons = Lessons(nuclei.pixels, bags=[nuclei.bags[index] for index in training])
    chosen = torch.cat([nuclei.bags[index].tiles for index in test])
    seeds = range(MEMBERS * recipe.seed, MEMBERS * (recipe.seed + 1))
    students = (train_encoder(lessons, replace(recipe, seed=seed), device) for seed in seeds)
    logits = torch.stack([student.score(nuclei.pixels[chosen])[:, 1] for student in students]).mean(0)
    truth = nuclei.is_epithelial[chosen]
    return average_precision_score(truth, logits), f1_score(truth, logits > 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "archive", type=Path, help="a zip of images/NAME.png and nuclei.csv (slide_id, x, y, cls)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the folds and the training")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    nuclei, recipe = read_nuclei(arguments.archive), replace(RECIPE, seed=arguments.seed)
    print("| Fold | AUC-PR | F-score |\n|---|---|---|")
    rows = []
    for fold in range(FOLDS):
        rows.append(measure(nuclei, fold, recipe, choose_device(arguments.device)))
        print(f"| {fold + 1} |", *(f"{value:.3f} |" for value in rows[-1]), flush=True)
    print("| mean |", *(f"{each.mean():.3f} ± {each.std():.3f} |" for each in np.transpose(rows)))


if __name__ == "__main__":
    main()
