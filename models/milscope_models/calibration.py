"""Applies a model's calibration: turns its heads' raw outputs, and its strongest lesion, into one answer."""

import math

import torch
from torch import Tensor

from milscope.schemas.model_card import Calibration
from milscope_models.tasks.task import Task

TINY = 1e-9


def calibrate(
    outputs: dict[str, Tensor], tile_count: int, calibration: Calibration | None, task: Task
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the model's activated outputs, and those of each head alone."""
    if calibration is None:
        heads = {name: task.activate(values.double()) for name, values in outputs.items()}
        return torch.stack(list(heads.values())).mean(0), heads
    covered_count = min(max(tile_count, calibration.fewest_tiles), calibration.most_tiles)
    # Correct for size only with a negative class. A larger slide has more tiles that resemble a lesion by
    # chance, but size says nothing about a subtype, a number or a risk.
    size = 0 if task.negative is None else math.log(covered_count / calibration.typical_tiles)
    heads = {}
    for name, head in calibration.heads.items():
        offsets = torch.tensor(head.offsets) + size * torch.tensor(head.offsets_per_size)
        scale = math.exp(head.log_scale + size * head.log_scale_per_size)
        heads[name] = task.activate(scale * outputs[name].double() + offsets)
    return torch.stack([calibration.heads[name].weight * heads[name] for name in heads]).sum(0), heads


def lesion_probability(strengths: Tensor, slope: Tensor | float, even_strength: Tensor | float) -> Tensor:
    """The chance that a focus of each strength is a lesion. The tissue around it plays no part."""
    return (slope * (strengths.clamp(min=TINY) / even_strength).log()).sigmoid()


def joined_with_lesion(
    of_heads: Tensor,
    of_lesion: Tensor | float,
    negative: int,
    slope: Tensor | float,
    offset: Tensor | float,
    unseen_share: Tensor | float,
) -> Tensor:
    """Join the heads' probabilities (..., C) and the strongest lesion's (...), as LesionCalibration says.

    `slope` and `offset` are the heads'. The heads alone say which class a positive slide has.
    """
    is_negative = torch.arange(of_heads.shape[-1]) == negative
    positives = of_heads.clamp(min=TINY) * ~is_negative
    log_odds = positives.sum(-1).log() - of_heads[..., negative].clamp(min=TINY).log()
    clear = ((1 - of_lesion) * (-slope * log_odds - offset).sigmoid() * (1 - unseen_share))[..., None]
    return torch.where(is_negative, clear, (1 - clear) * positives / positives.sum(-1, keepdim=True))


def with_lesion(
    of_heads: Tensor, of_lesion: float | None, tile_count: int, calibration: Calibration, negative: int
) -> Tensor:
    """Return one slide's probabilities. With no positions there are no lesions, and the heads stand alone.

    `of_lesion` is the strongest place's probability, which holds the unseen share already.
    Look-alikes that fool the heads grow with the tissue. Past the calibrated sizes, their odds shrink alike.
    """
    lesions = calibration.lesions
    assert lesions
    if of_lesion is None:
        return joined_with_lesion(of_heads, 0, negative, 1, 0, lesions.unseen_share)
    offset = lesions.heads_offset - math.log(max(1, tile_count / calibration.most_tiles))
    return joined_with_lesion(of_heads, of_lesion, negative, lesions.heads_slope, offset, 0)
