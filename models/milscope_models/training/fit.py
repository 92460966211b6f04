"""Fits a whole model to labelled bags."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress, ignore_progress
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope.schemas.training import LearningCurve, TrainingOptions
from milscope_models.devices import choose_device, naming_out_of_memory
from milscope_models.heads import HEADS, choose_heads
from milscope_models.heads.learning.seeding import seed_tiles
from milscope_models.heads.learning.tile_pool import NO_FOLD, LabelledBag, TilePool, deal_folds, groups_of
from milscope_models.network import SlideNetwork
from milscope_models.slide_model import SlideModel
from milscope_models.tasks import task_of
from milscope_models.tasks.task import Task
from milscope_models.training.calibrating import ScoredBags, fit_calibration, score_bags
from milscope_models.training.operating_point import with_operating_point
from milscope_models.training.tissue_memory import remember_tissue

ENSEMBLE_SIZE = 5
FEWEST_REFERENCE_SLIDES = 8


@dataclass(frozen=True)
class FittedModel:
    model: SlideModel
    curves: dict[str, LearningCurve]  # of the heads that learn in epochs


def fit_model(
    card: ModelCard,
    bags: Sequence[LabelledBag],
    options: TrainingOptions,
    report: ReportProgress = ignore_progress,
    *,
    remembers_tissue: bool = True,
) -> FittedModel:
    """Train an ensemble of each head, in which every network lacks one fold of the patients.

    So each bag trains all networks but one, and that one's answer for it goes into the calibration and the
    heads' shares. The paper's recipe trains one network, which lacks the validation bags.
    A model that `remembers_tissue` gives no call on slides of another kind. Its figures are the same.
    """
    names, device = choose_heads(options, card), choose_device(options.device)
    card = task_of(card).card_for([bag.target for bag in bags], groups_of(bags))
    with naming_out_of_memory(device, "training"):
        return _fit(card, names, bags, options, device, report, remembers_tissue)


def _fit(
    card: ModelCard,
    names: list[str],
    bags: Sequence[LabelledBag],
    options: TrainingOptions,
    device: torch.device,
    report: ReportProgress,
    remembers_tissue: bool,
) -> FittedModel:
    task = task_of(card)
    torch.manual_seed(options.seed)
    folds = _folds(bags, task, options)
    pool = TilePool(bags, task, folds, device, report)
    width = pool.means.shape[1]
    card = card.model_copy(
        update={
            "feature_width": width,
            "ensemble_size": int(folds.max()) + 1,
            "heads": {name: HEADS[name].spec(HEADS[name].settings_for(options, width)) for name in names},
            "calibration": None,
            "reference": None,
        }
    )
    network = SlideNetwork(card).to(device)
    pool.standardise(network.standardise.fit(pool.even_sample()))
    curves = _learn(network, pool, options, report)

    held_out: list[ScoredBags] = []

    def report_folds(*_: object) -> None:
        report("calibrating", len(held_out), card.ensemble_size)

    for fold in range(card.ensemble_size):
        networks = {name: [network.ensemble(name)[fold]] for name in names}
        held_out.append(score_bags(networks, pool, pool.in_fold(fold), report_folds))
    calibration = fit_calibration(held_out, task, int((folds != NO_FOLD).sum()))
    model = SlideModel(card, network.cpu()).with_card(calibration=calibration)
    model = remember_tissue(model, pool) if remembers_tissue else model
    report_folds()
    if options.sensitivity:
        model = with_operating_point(model, bags, options.sensitivity, folds.tolist(), report)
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
    network, task = model.network, model.network.task
    task.card_for([bag.target for bag in bags], groups_of(bags))
    torch.manual_seed(0)
    pool = TilePool(
        bags, task, torch.zeros(len(bags), dtype=torch.long), torch.device("cpu"), ignore_progress
    )
    pool.standardise(network.standardise)
    ensembles = {name: network.ensemble(name) for name in network.heads}
    scored = score_bags(ensembles, pool, pool.in_fold(0))
    model = remember_tissue(model.with_card(calibration=fit_calibration([scored], task, len(bags))), pool)
    if point := model.card.operating_point:  # the probabilities have changed under it
        model = with_operating_point(model, bags, point.sensitivity, None, ignore_progress)

    earlier = model.card.training_data or TrainingData(description="Its training data is not known.")
    seen = TrainingData(
        description=f"{earlier.description} Calibrated on {len(bags)} reference slides.",
        slide_counts=earlier.slide_counts,
        labels=earlier.labels,
        slide_sha256s=sorted({*earlier.slide_sha256s, *slides.slide_sha256s}),
        patient_sha256s=sorted({*earlier.patient_sha256s, *slides.patient_sha256s}),
        site_sha256s=earlier.site_sha256s,
        calibration_sha256s=sorted({*earlier.calibration_sha256s, *slides.slide_sha256s}),
    )
    return model.with_card(training_data=seen, metrics={})  # they were measured with the old calibration


def _folds(bags: Sequence[LabelledBag], task: Task, options: TrainingOptions) -> Tensor:
    groups = groups_of(bags)
    if len(set(groups)) < 2:
        raise MilscopeError(ErrorCode.INVALID_INPUT, "Training needs slides of more than one patient.")
    ranks = task.ranks(task.encode([bag.target for bag in bags]))
    folds = deal_folds(groups, ranks, max(2, min(ENSEMBLE_SIZE, len(set(groups)) // 2)))
    if options.recipe != "paper":
        return folds
    is_validation = torch.tensor([bag.is_validation for bag in bags])
    is_usable = is_validation.any() and not is_validation.all()
    return torch.where(is_validation if is_usable else folds == 0, 0, NO_FOLD)


def _learn(
    network: SlideNetwork, pool: TilePool, options: TrainingOptions, report: ReportProgress
) -> dict[str, LearningCurve]:
    keeps_tiles = options.recipe != "paper" and pool.needs_kept_tiles()
    seeds = seed_tiles(pool, report) if keeps_tiles else None
    curves = {}
    for name in network.heads:
        # From one start, a branch means the same in each network, so their maps can be averaged.
        first, *others = networks = network.ensemble(name)
        for other in others:
            other.load_state_dict(first.state_dict())
        pool.kept = None if seeds is None else seeds.clone()
        if curve := HEADS[name].learn(networks, pool, options, report):
            curves[name] = curve
    return curves
