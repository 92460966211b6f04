"""From each head's logits, and the size of the bag, to a slide's probabilities."""

import math

import torch
from torch import Tensor

from milscope.schemas.model_card import Calibration, HeadName


def calibrate(
    logits: dict[HeadName, Tensor], tile_count: int, calibration: Calibration | None
) -> tuple[Tensor, dict[HeadName, Tensor]]:
    """The slide's probabilities, and those of each head alone."""
    if calibration is None:
        heads = {name: values.double().softmax(-1) for name, values in logits.items()}
        return torch.stack(list(heads.values())).mean(0), heads
    covered_count = min(max(tile_count, calibration.fewest_tiles), calibration.most_tiles)
    size = math.log(covered_count / calibration.typical_tiles)
    heads = {}
    for name, head in calibration.heads.items():
        offsets = torch.tensor(head.offsets) + size * torch.tensor(head.offsets_per_size)
        scale = math.exp(head.log_scale + size * head.log_scale_per_size)
        heads[name] = (scale * logits[name].double() + offsets).softmax(-1)
    return torch.stack([calibration.heads[name].weight * heads[name] for name in heads]).sum(0), heads
