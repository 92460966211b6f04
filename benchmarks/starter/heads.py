"""The quick stage of the starter model's training: its heads, their calibration and its limits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.starter.bags import BagShape, PatchPool, ScannedPatches, draw_bags, slide_like_pools
from benchmarks.starter.judge import features_of
from benchmarks.starter.patches import PATCH_PX, PATCH_UM, Pixels, Scan
from milscope.progress import ignore_progress
from milscope.schemas.model_card import ModelCard, Reference
from milscope.schemas.training import TrainingOptions
from milscope_models.compact.network import CompactNetwork
from milscope_models.compact.student import Student
from milscope_models.heads.learning.tile_pool import LabelledBag, TilePool
from milscope_models.heads.targetedmil import InstanceScorer, TargetedMil, TargetedMilSettings
from milscope_models.novelty import OrganJudge
from milscope_models.slide_model import SlideModel
from milscope_models.training.calibrating import fit_calibration, score_bags
from milscope_models.training.fit import fit_model
from milscope_models.training.tissue_memory import remember_tissue
from milscope_pipelines.features.embedding.pixel_checks import measure_tiles

TRAINING_SCANS, HELD_SCANS = range(8), range(12)
# Masking would hide the whole of a small lesion.
ACMIL_OPTIONS = TrainingOptions(heads=("acmil",), mask_probability=0, epochs=20, device="cpu")
ACMIL_SHAPE = BagShape((32, 128), (0.12, 0.6))
# Held-out patches share slides with training ones. On a new patient the model marks more of the normal
# tissue and less of a lesion, so these bags hold look-alikes, and their lesions have gaps.
CALIBRATION_SHAPE = BagShape((32, 30_000), (0.1, 4), least_filled=0.4, mimic_share=0.01, structured_share=0.5)
KIND_SHAPE = BagShape((100, 600), (0.1, 1))
TOP_EXPONENT = 0.3
FALSE_TILE_SHARE = 0.003


@dataclass(frozen=True)
class Embedded:
    """Patches, as several scans show them."""

    scans: list[ScannedPatches]
    is_tumour: NDArray[np.bool_]
    groups: NDArray[np.int32]

    @classmethod
    def of(
        cls,
        network: CompactNetwork,
        pixels: Pixels,
        is_tumour: NDArray[np.bool_],
        groups: NDArray[np.int32],
        scans: Iterable[int],
    ) -> Self:
        scanned = (Scan.drawn(number).of(pixels, 2 * groups + is_tumour) for number in scans)
        pixel_um = PATCH_UM / PATCH_PX
        seen = [
            ScannedPatches(
                features_of(network, each).numpy(), measure_tiles(torch.from_numpy(each), pixel_um, pixel_um)
            )
            for each in scanned
        ]
        return cls(seen, is_tumour, groups)

    def pools(self) -> list[PatchPool]:
        return slide_like_pools(self.scans, self.is_tumour, self.groups)


def fit_heads(card: ModelCard, student: Student, training: Embedded, held: Embedded) -> SlideModel:
    """ACMIL learns from mosaics of the training patches. TargetedMIL's scorer learned with the encoder."""
    model = fit_model(card, draw_bags(training.pools(), ACMIL_SHAPE, 500)[0], ACMIL_OPTIONS).model
    heads = model.card.heads | {
        "targetedmil": TargetedMil.spec(TargetedMilSettings(top_exponent=TOP_EXPONENT))
    }
    model = model.with_card(heads=heads, ensemble_size=1, calibration=None, reference=None)
    _take_scorer(model, student, held)
    model.network.heads.half().float()  # such weights are stored in half the bytes
    return model


def calibrated(model: SlideModel, held: Embedded) -> SlideModel:
    bags, lengths_mm = draw_bags(held.pools(), CALIBRATION_SHAPE, 1500)
    pool, ensembles = _pool_of(model, bags), {name: model.network.ensemble(name) for name in model.card.heads}
    scored = score_bags(ensembles, pool, pool.in_fold(0), paste=False)
    scored = scored._replace(lengths_mm=torch.tensor(lengths_mm))
    return model.with_card(calibration=fit_calibration([scored], pool.task, len(bags)))


def with_judge(model: SlideModel, judge: OrganJudge, held: Embedded) -> SlideModel:
    """Give the model this judge, with the limits that admit mosaics of the held-out patches."""
    unset = Reference(components=judge[0].out_features, prototypes=None, novelty_limit=1e-6, most_tiles=1)
    model = model.with_card(reference=None).with_card(reference=unset)
    model.network.memory = judge
    return remember_tissue(model, _pool_of(model, draw_bags(held.pools(), KIND_SHAPE, 400)[0]))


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
    normal = torch.from_numpy(np.concatenate([scan.features[~held.is_tumour] for scan in held.scans]))
    scorer.classifier.bias -= scorer(standardise(normal)).quantile(1 - FALSE_TILE_SHARE)
