"""Trains the starter model, `lymph-node`, from PatchCamelyon's patches and the atlas's other organs.

python -m benchmarks.starter.train pcam-train.zip CMU-1-Small-Region.svs atlas/labels.csv
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.starter import encoder
from benchmarks.starter.atlas import FOLDS, TEST_CASE, AtlasSlide, read_atlas
from benchmarks.starter.card import starter_card
from benchmarks.starter.heads import HELD_SCANS, TRAINING_SCANS, Embedded, calibrated, fit_heads, with_judge
from benchmarks.starter.judge import Examples
from benchmarks.starter.patches import PATCH_PX, Pixels, other_tissue, read_patches, stain_groups
from milscope.settings import Settings
from milscope.storage.model_store import SHIPPED_MODELS
from milscope_models.compact.network import load_network
from milscope_models.compact.student import Student
from milscope_models.compact.training import train_encoder
from milscope_models.devices import choose_device
from milscope_models.slide_model import SlideModel
from milscope_pipelines.features.embedding.embedder import Embedder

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


def train_student(pixels: Pixels, is_tumour: NDArray[np.bool_], other: Path, device: torch.device) -> Student:
    lessons = encoder.lessons_of(pixels, is_tumour, other_tissue(other, OTHER_PATCHES))
    lessons = encoder.with_teacher(lessons, encoder.general_features(lessons.pixels))
    return train_encoder(lessons, encoder.RECIPE, device, print_step).cpu()


def print_other_organs(
    model: SlideModel, examples: Examples, slides: list[AtlasSlide], held: Embedded
) -> None:
    """Count the calls on the atlas's slides, each by a judge that did not learn from its case."""
    embedder, called = Embedder(Settings()), []
    for fold in range(FOLDS):
        others = [at for at, slide in enumerate(slides) if slide.fold != fold and slide.case != TEST_CASE]
        judged = with_judge(model, examples.judge(others), held)
        for slide in filter(lambda slide, fold=fold: slide.fold == fold, slides):
            bag = embedder.embed(slide.path, model.card.features)
            if call := judged.predict(np.asarray(bag.features), bag.checked).call:
                called.append(f"{slide.case} ({call})")
    print(f"Calls on other organs, with their cases held out: {len(called)} of {len(slides)}.", *called)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patches", type=Path, help="a zip of 96 px JPEG patches under normal/ and tumour/")
    parser.add_argument("other", type=Path, help="a picture of other tissue, at about 0.5 µm a pixel")
    parser.add_argument("atlas", type=Path, help="the table of the atlas's slides")
    parser.add_argument("--networks", type=Path, help="a starter's folder, whose encoder and heads are kept")
    parser.add_argument("--out", type=Path, default=SHIPPED_MODELS / "lymph-node")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    (pixels, is_tumour), slides = read_patches(arguments.patches), read_atlas(arguments.atlas)
    groups = stain_groups(pixels)
    is_held = groups % HELD_EVERY == 0
    learning = pixels[~is_held], is_tumour[~is_held]
    if arguments.networks:
        model = SlideModel.load(arguments.networks)
        spec = model.card.features.encoder
    else:
        student = train_student(*learning, arguments.other, choose_device(arguments.device))
        print_held_out("the encoder", student, pixels[is_held], is_tumour[is_held])
        spec = student.network.spec()
    network = load_network(spec.held_weights, PATCH_PX)

    def embedded(chosen: NDArray[np.intp], scans: range) -> Embedded:
        return Embedded.of(network, pixels[chosen], is_tumour[chosen], groups[chosen], scans)

    held = embedded(np.flatnonzero(is_held), HELD_SCANS)
    taught = [at for at, slide in enumerate(slides) if slide.case != TEST_CASE]
    card = starter_card(
        spec, len(learning[0]), int(is_held.sum()), sorted({slides[at].case for at in taught})
    )
    if not arguments.networks:
        model = fit_heads(card, student, embedded(np.flatnonzero(~is_held)[::3], TRAINING_SCANS), held)
    model = calibrated(model.with_card(**{name: getattr(card, name) for name in card.model_fields_set}), held)
    examples = Examples.of(network, *learning, slides)
    arguments.out.mkdir(parents=True, exist_ok=True)
    with_judge(model, examples.judge(taught), held).save(arguments.out)
    print_other_organs(model, examples, slides, held)


if __name__ == "__main__":
    main()
