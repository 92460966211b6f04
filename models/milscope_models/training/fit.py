"""Fits a whole model to labelled bags."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress, ignore_progress
from milscope.schemas.model_card import AcmilSpec, Heads, ModelCard, TargetedMilSpec, TrainingData
from milscope.schemas.training import TrainingOptions
from milscope_models.devices import choose_device
from milscope_models.heads.targetedmil import InstanceScorer, TargetedMil
from milscope_models.network import SlideNetwork
from milscope_models.slide_model import SlideModel
from milscope_models.training.bags import LabelledBag, check_classes, sample_tiles
from milscope_models.training.calibrating import calibrate_model
from milscope_models.training.learners import acmil_learner, targetedmil_learner
from milscope_models.training.loop import Learner, LearningCurve, run_epochs
from milscope_models.training.tissue_memory import remember_tissue

SAMPLED_TILES = 20_000
FEWEST_REFERENCE_SLIDES = 8
HIDDEN_WIDTH, LATENT_WIDTH = 256, 32


@dataclass(frozen=True)
class FittedModel:
    model: SlideModel
    curves: list[LearningCurve]


def fit_model(
    card: ModelCard,
    train: Sequence[LabelledBag],
    validation: Sequence[LabelledBag],
    options: TrainingOptions,
    report: ReportProgress = ignore_progress,
) -> FittedModel:
    """Train ACMIL, and TargetedMIL if the card has a negative class.

    The validation bags choose each head's epoch, the heads' weights, the calibration and the limit for no
    call, so figures measured on them flatter the model.
    """
    check_classes(train, card.classes, "training")
    check_classes(validation, card.classes, "validation")
    torch.manual_seed(options.seed)
    tiles = sample_tiles(train, SAMPLED_TILES)
    model = untrained_model(card, tiles, options)
    device = choose_device(options.device)

    def prepare(features: Tensor) -> Tensor:
        standardised: Tensor = model.network.standardise(features.to(device))
        return standardised

    model.network.to(device)
    curves = [
        run_epochs(learner, train, validation, prepare, report)
        for learner in learners_of(model.network, options)
    ]
    model.network.cpu()
    report("calibrating", 0, 1)
    model = remember_tissue(calibrate_model(model, validation), tiles, [*train, *validation])
    report("calibrating", 1, 1)
    return FittedModel(model, curves)


def fit_to_reference_slides(
    model: SlideModel, bags: Sequence[LabelledBag], slides: TrainingData
) -> SlideModel:
    """Give a model a calibration and a memory of these slides, in place of any that it has."""
    if len(bags) < FEWEST_REFERENCE_SLIDES:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"Calibration needs at least {FEWEST_REFERENCE_SLIDES} slides, not {len(bags)}. Add more.",
        )
    torch.manual_seed(0)
    # A quarter of the slides stay out of the memory, to show how far an unseen slide lies from it.
    tiles = sample_tiles([bag for index, bag in enumerate(bags) if index % 4], SAMPLED_TILES)
    model = remember_tissue(calibrate_model(model, bags), tiles, bags)
    earlier = model.card.training_data or TrainingData(description="Its training data is not known.")
    seen = TrainingData(
        description=f"{earlier.description} Calibrated on {len(bags)} reference slides.",
        slide_counts=earlier.slide_counts,
        slide_sha256s=sorted({*earlier.slide_sha256s, *slides.slide_sha256s}),
        patient_sha256s=sorted({*earlier.patient_sha256s, *slides.patient_sha256s}),
        calibration_sha256s=sorted({*earlier.calibration_sha256s, *slides.slide_sha256s}),
    )
    return model.with_card(training_data=seen, metrics={})  # they were measured with the old calibration


def untrained_model(card: ModelCard, tiles: Tensor, options: TrainingOptions) -> SlideModel:
    """Fresh heads behind a standardisation fitted to these tiles."""
    targetedmil = TargetedMilSpec(
        members=options.members, hidden_width=HIDDEN_WIDTH, latent_width=LATENT_WIDTH, top_exponent=0.25
    )
    heads = Heads(
        feature_width=tiles.shape[1],
        acmil=AcmilSpec(attention=options.attention, branches=options.branches, hidden_width=HIDDEN_WIDTH),
        targetedmil=targetedmil if card.negative_class else None,
    )
    card = card.model_copy(update={"heads": heads, "calibration": None, "reference": None})
    network = SlideNetwork(card)
    network.standardise.fit(tiles)
    return SlideModel(card, network)


def learners_of(network: SlideNetwork, options: TrainingOptions) -> list[Learner]:
    device = network.standardise.mean.device
    learners = [acmil_learner(network.acmil, options)] if network.acmil else []
    if spec := network.heads.targetedmil:
        for member, scorer in enumerate(network.scorers, start=1):
            assert isinstance(scorer, InstanceScorer)
            model = TargetedMil.for_features(scorer, network.heads.feature_width).to(device)
            learners.append(targetedmil_learner(model, member, network.negative, spec.top_exponent, options))
    return learners
