"""Tissue has no up or down, so a filter that is useful at one angle is useful at all four.

Most of a layer's channels form groups of four that share one filter, turned by quarters. The others keep a
filter that a turn leaves unchanged. Each tile then teaches all four angles at once, and the trained network
is still a plain one that costs no more to run (Cohen and Welling, 2016; Veeling et al., 2018).
"""

import torch
from torch import Tensor, nn

GROUPED_SHARE = 0.75  # of each layer's channels


def share_turned_filters(network: nn.Module) -> None:
    """Give a new network's filters this symmetry, and make every gradient keep it."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            # A mean of four random filters has half their spread.
            module.weight.data = 2 * _symmetric(module.weight.data)
            module.weight.register_hook(_symmetric)


def mean_over_turns(channel_count: int) -> Tensor:
    """Return the matrix (channels, fewer) that averages each group of four and keeps the other channels."""
    grouped = _grouped_count(channel_count)
    groups: Tensor = torch.block_diag(
        *torch.full((grouped // 4, 4, 1), 0.25), torch.eye(channel_count - grouped)
    )
    return groups


def _symmetric(filters: Tensor) -> Tensor:
    """Return the mean of the filters (outputs, inputs, side, side) over the four turns."""
    outputs, inputs = (_after_a_turn(count, filters.device) for count in filters.shape[:2])
    turns = [filters]
    for _ in range(3):
        turns.append(turns[-1].rot90(1, (2, 3))[outputs][:, inputs])
    return torch.stack(turns).mean(0)


def _after_a_turn(channel_count: int, device: torch.device) -> Tensor:
    """Return the channels' order after a quarter turn."""
    grouped = _grouped_count(channel_count)
    channels = torch.arange(channel_count, device=device)
    return torch.cat([channels[:grouped].view(-1, 4).roll(1, 1).flatten(), channels[grouped:]])


def _grouped_count(channel_count: int) -> int:
    """Red, green and blue are too few to form a group, so a turn leaves them in place."""
    return int(channel_count * GROUPED_SHARE) // 4 * 4
