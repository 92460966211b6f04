"""Applies a model's calibration: turns its heads' raw outputs into one answer."""

import math

import torch
from torch import Tensor

from milscope.schemas.model_card import Calibration
from milscope_models.tasks.task import Task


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
