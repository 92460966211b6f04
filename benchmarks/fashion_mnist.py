"""Repeats Table 1 of the TargetedMIL paper: instance AUC-PR on FashionMNIST bags, from bag labels alone.

python -m benchmarks.fashion_mnist    (needs Debian's dataset-fashion-mnist)
"""

import argparse
import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from milscope_models.training.learners import acmil_learner, targetedmil_learner
from milscope_models.training.loop import run_epochs
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score
from torch import Tensor

from benchmarks.small_images import HIDDEN_WIDTH, image_encoder, image_targetedmil
from milscope.schemas.model_card import AcmilSpec
from milscope.schemas.training import TrainingOptions
from milscope_models.heads.acmil import Acmil
from milscope_models.training.bags import LabelledBag

TARGETS = ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")
TRAINING_BAGS, VALIDATION_BAGS, TEST_BAGS = 2400, 200, 400
VALIDATION_IMAGES = 6000
OPTIONS = TrainingOptions(
    acmil_epochs=2,
    acmil_learning_rate=5e-4,
    mask_probability=0,
    targetedmil_epochs=8,
    targetedmil_learning_rate=2e-3,
    warm_up_share=0.8,
)


@dataclass(frozen=True)
class Images:
    pixels: NDArray[np.uint8]  # (images, 1, 28, 28)
    labels: NDArray[np.uint8]

    def __getitem__(self, chosen: slice | NDArray[np.intp]) -> "Images":
        return Images(self.pixels[chosen], self.labels[chosen])


def read_images(folder: Path, part: str) -> Images:
    def read(name: str, header_bytes: int) -> NDArray[np.uint8]:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header_bytes)

    pixels = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    return Images(pixels, read(f"{part}-labels-idx1-ubyte.gz", 8))


def draw_bags(images: Images, target: int, count: int, rng: np.random.Generator) -> list[Images]:
    """Bags of 50 ± 10 images. In every second one, a tenth are of the target class."""
    positives, negatives = np.flatnonzero(images.labels == target), np.flatnonzero(images.labels != target)
    bags = []
    for index in range(count):
        size = max(10, round(rng.normal(50, 10)))
        hits = index % 2 * round(size / 10)
        chosen = np.r_[rng.choice(positives, hits, False), rng.choice(negatives, size - hits, False)]
        bags.append(images[rng.permutation(chosen)])
    return bags


def scaled(pixels: Tensor) -> Tensor:
    return pixels / 255


def fit_targetedmil(train: list[LabelledBag], validation: list[LabelledBag]) -> torch.nn.Module:
    model = image_targetedmil(channels=1, side_px=28)
    learner = targetedmil_learner(model, member=1, negative=0, top_exponent=0, options=OPTIONS)
    run_epochs(learner, train, validation, scaled)
    return model.scorer


def fit_attention_mil(train: list[LabelledBag], validation: list[LabelledBag]) -> Acmil:
    model = Acmil(1, 2, AcmilSpec(attention="gated", branches=1, hidden_width=HIDDEN_WIDTH))
    model.reduce = torch.nn.Sequential(image_encoder(channels=1, side_px=28))
    run_epochs(acmil_learner(model, OPTIONS), train, validation, scaled)
    return model


def measure(images: Images, test_images: Images, target: int, seed: int) -> list[float]:
    rng = np.random.default_rng([seed, target])
    torch.manual_seed(seed)
    train, validation = (
        [LabelledBag(bag.pixels, int(target in bag.labels)) for bag in draw_bags(part, target, count, rng)]
        for part, count in (
            (images[VALIDATION_IMAGES:], TRAINING_BAGS),
            (images[:VALIDATION_IMAGES], VALIDATION_BAGS),
        )
    )
    scorer, attention_mil = fit_targetedmil(train, validation), fit_attention_mil(train, validation)
    test = draw_bags(test_images, target, TEST_BAGS, rng)
    scores = []
    with torch.no_grad():
        for bag in test:
            pixels = scaled(torch.from_numpy(bag.pixels))
            output = attention_mil(pixels)
            attention = output.attention.flatten()
            stretched = (attention - attention.min()) / (attention.max() - attention.min() + 1e-12)
            weighted = stretched * output.slide_logits.softmax(0)[1]
            scores.append(torch.stack([scorer(pixels)[:, 0], stretched, weighted]))
    truth = np.concatenate([bag.labels == target for bag in test])
    return [average_precision_score(truth, method) for method in torch.cat(scores, dim=1).numpy()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    images, test_images = read_images(arguments.data, "train"), read_images(arguments.data, "t10k")
    print("| Target | TargetedMIL | Attention MIL | times the bag's probability |\n|---|---|---|---|")
    rows = []
    for target, name in enumerate(TARGETS):
        rows.append(measure(images, test_images, target, arguments.seed))
        print(f"| {name} |", *(f"{value:.3f} |" for value in rows[-1]), flush=True)
    print("| mean |", *(f"{value:.3f} |" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
