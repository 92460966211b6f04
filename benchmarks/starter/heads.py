"""The quick stage of the starter model's training: its heads, their calibration and its memory of tissue."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.starter.bags import BagShape, PatchPool, draw_bags, slide_like_pools
from benchmarks.starter.patches import PATCH_PX, Pixels, Scan
from milscope.progress import ignore_progress
from milscope.schemas.features import EncoderSpec
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_models.compact.student import Student
from milscope_models.encoders.loading import load_encoder
from milscope_models.heads.learning.bags import LabelledBag
from milscope_models.heads.learning.tile_pool import TilePool
from milscope_models.heads.targetedmil import InstanceScorer, TargetedMil, TargetedMilSettings
from milscope_models.slide_model import SlideModel
from milscope_models.training.calibrating import fit_calibration, score_bags
from milscope_models.training.fit import fit_model
from milscope_models.training.tissue_memory import remember_tissue

TRAINING_SCANS, HELD_SCANS = range(8), range(12)
# Masking would hide the whole of a small lesion.
ACMIL_OPTIONS = TrainingOptions(heads=("acmil",), mask_probability=0, epochs=20, device="cpu")
ACMIL_SHAPE = BagShape((32, 128), (0.02, 0.25))
# Held-out patches share slides with training ones, and a new patient's normal tissue fools the model more
# often. So in calibration any bag may hold look-alikes, up to the share of the smallest lesion.
MIMIC_SHARE = 0.01
CALIBRATION_SHAPE = BagShape((32, 16_000), (0.01, 0.25), mimic_share=MIMIC_SHARE)
MEMORY_SHAPE = BagShape((100, 600), (0.02, 0.5), mimic_share=MIMIC_SHARE)
TOP_EXPONENT = 0.3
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


def fit_heads(card: ModelCard, student: Student, training: Embedded, held: Embedded) -> SlideModel:
    """ACMIL learns from mosaics of the training patches. TargetedMIL's scorer learned with the encoder."""
    model = fit_model(card, draw_bags(training.pools(), ACMIL_SHAPE, 500), ACMIL_OPTIONS).model
    heads = model.card.heads | {
        "targetedmil": TargetedMil.spec(TargetedMilSettings(top_exponent=TOP_EXPONENT))
    }
    model = model.with_card(heads=heads, ensemble_size=1, calibration=None, reference=None)
    _take_scorer(model, student, held)
    model.network.heads.half().float()  # such weights are stored in half the bytes
    pool = _pool_of(model, draw_bags(held.pools(), CALIBRATION_SHAPE, 400))
    ensembles = {name: model.network.ensemble(name) for name in heads}
    scored = score_bags(ensembles, pool, pool.in_fold(0), paste=False)
    model = model.with_card(calibration=fit_calibration([scored], pool.task, len(pool.bags)))
    return _remember(model, training, held)


def _remember(model: SlideModel, training: Embedded, held: Embedded) -> SlideModel:
    """The held-out patches are too few to remember, and the training ones too seldom marked by mistake."""
    seen, unseen = (draw_bags(each.pools(), MEMORY_SHAPE, 200) for each in (training, held))
    # Every fourth bag stays out of the memory, to show how far an unseen slide lies from it.
    mixed = [seen[index] if index % 4 else unseen[index] for index in range(len(seen))]
    of_unseen, of_mixed = (remember_tissue(model, _pool_of(model, bags)) for bags in (unseen, mixed))
    assert of_unseen.card.reference
    assert of_mixed.card.reference
    marks = {"normal_marks": of_unseen.card.reference.normal_marks}
    return of_mixed.with_card(reference=of_mixed.card.reference.model_copy(update=marks))


def _pool_of(model: SlideModel, bags: list[LabelledBag]) -> TilePool:
    folds = torch.zeros(len(bags), dtype=torch.long)
    pool = TilePool(bags, model.network.task, folds, torch.device("cpu"), ignore_progress)
    pool.standardise(model.network.standardise)
    return pool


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
