"""The quick stage of the starter model's training: its heads, their calibration and its memory of tissue."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.starter.bags import BagShape, PatchPool, draw_bags, slide_like_pools
from benchmarks.starter.card import starter_card
from benchmarks.starter.patches import PATCH_PX, Pixels, Scan
from milscope.schemas.features import EncoderSpec
from milscope.schemas.training import TrainingOptions
from milscope_models.compact.student import Student
from milscope_models.encoders.loading import load_encoder
from milscope_models.heads.targetedmil import InstanceScorer, TargetedMil, TargetedMilSettings
from milscope_models.slide_model import SlideModel
from milscope_models.training.fit import fit_model, fit_to_reference_slides

TRAINING_SCANS, HELD_SCANS = (4,), range(12)
# Masking would hide the whole of a small lesion.
ACMIL_OPTIONS = TrainingOptions(heads=("acmil",), mask_probability=0, epochs=20, device="cpu")
ACMIL_SHAPE = BagShape((32, 128), (0.02, 0.25))
# Held-out patches share slides with training ones, and a new patient's normal tissue fools the model more
# often. So in calibration any bag may hold look-alikes, up to half the share of the smallest lesion.
CALIBRATION_SHAPE = BagShape((32, 16_000), (0.01, 0.25), mimic_share=0.005)
TOP_EXPONENT = 0.375
FALSE_TILE_SHARE = 0.003


@dataclass(frozen=True)
class Embedded:
    """Patches, as several scans show them."""

    scans: list[NDArray[np.float32]]
    is_tumour: NDArray[np.bool_]
    groups: NDArray[np.int32]

    @classmethod
    def of(
        cls,
        spec: EncoderSpec,
        pixels: Pixels,
        is_tumour: NDArray[np.bool_],
        groups: NDArray[np.int32],
        scans: Iterable[int],
    ) -> Self:
        encoder = load_encoder(spec, PATCH_PX)
        scanned = (
            torch.from_numpy(Scan.drawn(number).of(pixels, 2 * groups + is_tumour)) for number in scans
        )
        features = [torch.cat([encoder(batch) for batch in each.split(16)]).numpy() for each in scanned]
        return cls(features, is_tumour, groups)

    def pools(self) -> list[PatchPool]:
        return slide_like_pools(self.scans, self.is_tumour, self.groups)


def fit_heads(student: Student, encoder: EncoderSpec, training: Embedded, held: Embedded) -> SlideModel:
    """ACMIL learns from mosaics of the training patches. TargetedMIL's scorer learned with the encoder."""
    card = starter_card(encoder, len(training.groups), len(held.groups))
    model = fit_model(card, draw_bags(training.pools(), ACMIL_SHAPE, 500), ACMIL_OPTIONS).model
    heads = model.card.heads | {
        "targetedmil": TargetedMil.spec(TargetedMilSettings(top_exponent=TOP_EXPONENT))
    }
    model = model.with_card(heads=heads, ensemble_size=1, calibration=None, reference=None)
    _take_scorer(model, student, held)
    model.network.heads.half().float()  # such weights are stored in half the bytes
    assert card.training_data is not None
    bags = draw_bags(held.pools(), CALIBRATION_SHAPE, 400)
    calibrated = fit_to_reference_slides(model, bags, card.training_data, paste=False)
    return calibrated.with_card(training_data=card.training_data)


@torch.no_grad()
def _take_scorer(model: SlideModel, student: Student, held: Embedded) -> None:
    """Keep the scorer's tumour logit, shifted so that few held-out normal patches pass 0."""
    standardise = model.network.standardise
    weights = student.scorer_weights(standardise)
    (scorer,) = (each for each in model.network.modules() if isinstance(each, InstanceScorer))
    scorer.load_state_dict(
        {name: each[:1] if "classifier" in name else each for name, each in weights.items()}
    )
    normal = torch.from_numpy(np.concatenate([scan[~held.is_tumour] for scan in held.scans]))
    scorer.classifier.bias -= scorer(standardise(normal)).quantile(1 - FALSE_TILE_SHARE)
