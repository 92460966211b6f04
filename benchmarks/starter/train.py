"""Trains the starter model, `lymph-node`, from PatchCamelyon's patches.

python -m benchmarks.starter.train pcam-train.zip CMU-1-Small-Region.svs --cache /tmp/starter
"""

import argparse
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor

from benchmarks.starter import encoder
from benchmarks.starter.card import starter_card
from benchmarks.starter.heads import HELD_SCANS, TRAINING_SCANS, Embedded, fit_heads
from benchmarks.starter.patches import PATCH_PX, Pixels, other_tissue, read_patches, stain_groups
from milscope.storage.model_store import SHIPPED_MODELS
from milscope_models.compact.network import CompactNetwork
from milscope_models.compact.student import Student
from milscope_models.compact.training import train_encoder
from milscope_models.devices import choose_device

OTHER_PATCHES = 1000
HELD_EVERY = 6  # of the stain groups, which no network learns from
TUMOUR_SHARE = 0.04  # of the tiles in the test mosaics


def print_step(stage: str, done: int, total: int) -> None:
    if done % 1000 == 0:
        print(f"step {done} of {total}", flush=True)


def print_held_out(name: str, student: Student, pixels: Pixels, is_tumour: NDArray[np.bool_]) -> None:
    logits = student.score(torch.from_numpy(pixels))[:, encoder.TUMOUR]
    weights = np.where(is_tumour, TUMOUR_SHARE / is_tumour.mean(), (1 - TUMOUR_SHARE) / (~is_tumour).mean())
    precision = average_precision_score(is_tumour, logits, sample_weight=weights)
    print(f"{name}, held out: AUC {roc_auc_score(is_tumour, logits):.4f}, AP {precision:.3f}", flush=True)


def train_student(
    pixels: Pixels, is_tumour: NDArray[np.bool_], other: Path, device: torch.device
) -> dict[str, Tensor]:
    """Return the student's weights, and the stain groups, which another version of k-means might change."""
    groups = stain_groups(pixels)
    held = groups % HELD_EVERY == 0
    lessons = encoder.lessons_of(pixels[~held], is_tumour[~held], other_tissue(other, OTHER_PATCHES))
    lessons = encoder.with_teacher(lessons, encoder.general_features(lessons.pixels))
    student = train_encoder(lessons, encoder.RECIPE, device, print_step)
    print_held_out("the encoder", student, pixels[held], is_tumour[held])
    weights = {name: each.cpu().contiguous() for name, each in student.state_dict().items()}
    return weights | {"groups": torch.from_numpy(groups)}


def read_student(path: Path) -> tuple[CompactNetwork, Student, NDArray[np.int32]]:
    weights, network = safetensors.torch.load_file(path), CompactNetwork(PATCH_PX)
    groups = weights.pop("groups").numpy()
    student = Student(network, len(encoder.LABELS), encoder.NORMAL, encoder.GENERAL_FEATURES)
    student.load_state_dict(weights)
    return network, student.eval(), groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patches", type=Path, help="a zip of 96 px JPEG patches under normal/ and tumour/")
    parser.add_argument("other", type=Path, help="a picture of other tissue, at about 0.5 µm a pixel")
    parser.add_argument(
        "--cache", type=Path, required=True, help="a folder that keeps the slow stage's result"
    )
    parser.add_argument("--out", type=Path, default=SHIPPED_MODELS / "lymph-node")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    for folder in (arguments.cache, arguments.out):
        folder.mkdir(parents=True, exist_ok=True)
    pixels, is_tumour = read_patches(arguments.patches)
    if not (path := arguments.cache / "student.safetensors").exists():
        weights = train_student(pixels, is_tumour, arguments.other, choose_device(arguments.device))
        safetensors.torch.save_file(weights, path)
    network, student, groups = read_student(path)
    spec, is_held = network.spec(), groups % HELD_EVERY == 0
    training, held = (
        Embedded.of(spec, pixels[chosen], is_tumour[chosen], groups[chosen], scans)
        for chosen, scans in ((np.flatnonzero(~is_held)[::3], TRAINING_SCANS), (is_held, HELD_SCANS))
    )
    card = starter_card(spec, int((~is_held).sum()), int(is_held.sum()))
    fit_heads(card, student, training, held).save(arguments.out)


if __name__ == "__main__":
    main()
