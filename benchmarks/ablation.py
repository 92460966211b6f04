"""ACMIL's ablation on the mosaic cohort's test split: what branches, masking and the diversity loss each do.

python -m benchmarks.ablation COHORT_FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.mosaic_cohort import Mosaic, read_split
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_models.encoders.loading import resolve_encoder, training_pooling
from milscope_models.training.bags import LabelledBag
from milscope_models.training.fit import fit_model

ENCODER = "timm/resnet18.tv_in1k"
VARIANTS = {
    "ABMIL: one branch, no masking": {"branches": 1, "mask_probability": 0},
    "one branch, masking": {"branches": 1},
    "five branches, no masking": {"mask_probability": 0},
    "ACMIL: five branches, masking": {},
    "ACMIL without the diversity loss": {"diversity_weight": 0},
}
VALIDATION_SLIDES = 40


def measure(
    card: ModelCard, train: list[Mosaic], test: list[Mosaic], options: TrainingOptions
) -> list[float]:
    """Slide AUC, the attention's tile average precision, and the share of it on a slide's top ten tiles."""
    order = np.random.default_rng(options.seed).permutation(len(train))
    bags = [LabelledBag(train[index].features, train[index].label) for index in order]
    model = fit_model(card, bags[VALIDATION_SLIDES:], bags[:VALIDATION_SLIDES], options).model
    predictions = [model.predict(mosaic.features) for mosaic in test]
    attentions = [prediction.attention.mean(0) for prediction in predictions]
    tile_scores = [
        mosaic.of_every_patch(each * len(each)) for mosaic, each in zip(test, attentions, strict=True)
    ]
    return [
        roc_auc_score([mosaic.label for mosaic in test], [each.probabilities[1] for each in predictions]),
        average_precision_score(
            np.concatenate([mosaic.is_tumour for mosaic in test]), np.concatenate(tile_scores)
        ),
        np.mean([np.sort(attention)[-10:].sum() for attention in attentions]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=20)
    arguments = parser.parse_args()
    spec = FeatureSpec(
        encoder=resolve_encoder(ENCODER, training_pooling(ENCODER)), tile_um=93.312, tile_px=96
    )
    card = ModelCard(name="ablation", classes=["normal", "tumour"], features=spec)
    train, test = (read_split(arguments.cohort, split, spec) for split in ("train", "test"))
    print("| Variant | Slide AUC | Attention's tile AP | Top-10 attention mass |\n|---|---|---|---|")
    for name, changes in VARIANTS.items():
        runs = [
            measure(card, train, test, TrainingOptions(seed=seed, acmil_epochs=arguments.epochs, **changes))
            for seed in range(arguments.seeds)
        ]
        cells = (f"{values.mean():.2f} ± {values.std():.2f} |" for values in np.transpose(runs))
        print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    main()
