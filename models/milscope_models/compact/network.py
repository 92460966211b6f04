"""The compact encoder: a small CNN whose weights are stored inside the model that uses it."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.features import COMPACT_ENCODER, EncoderSpec

# The channels of the stem, of each stage and of the last 1 x 1 convolution.
WIDTHS = (32, 48, 80, 128, 256)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALL_INPUT_PX = 48  # below this, the stem keeps the input's resolution
GROUPED_SHARE = 0.75  # of each layer's channels


class Convolution(nn.Module):
    """A convolution and the batch normalisation that it has until training ends."""

    def __init__(self, inputs: int, outputs: int, kernel_px: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.convolve = nn.Conv2d(inputs, outputs, kernel_px, stride, kernel_px // 2, bias=False)
        self.normalise: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, images: Tensor) -> Tensor:
        convolved: Tensor = self.normalise(self.convolve(images))
        return convolved

    def fold(self) -> None:
        if isinstance(self.normalise, nn.BatchNorm2d):
            self.convolve = fuse_conv_bn_eval(self.convolve.eval(), self.normalise.eval())
            self.normalise = nn.Identity()


class Stage(nn.Module):
    """Halves the resolution, then adds one residual convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce, self.refine = Convolution(inputs, outputs, stride=2), Convolution(outputs, outputs)

    def forward(self, images: Tensor) -> Tensor:
        reduced: Tensor = self.reduce(images).relu()
        return torch.relu(reduced + self.refine(reduced))


class CompactNetwork(nn.Module):
    """Normalised images (tiles, 3, side, side) -> features (tiles, `num_features`).

    The features are the channels' means after each stage but the last, and after the last convolution. The
    early ones describe colour and texture, which tell tissues apart where the late ones see only the classes.
    A tile of 96 px takes 45 million multiplications.
    """

    def __init__(self, side_px: int, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.stem = Convolution(3, widths[0], stride=1 if side_px < SMALL_INPUT_PX else 2)
        self.stages = nn.ModuleList(Stage(*pair) for pair in pairwise(widths[:-1]))
        self.widen = Convolution(widths[-2], widths[-1], kernel_px=1)
        self.num_features = sum(widths[1:-2]) + widths[-1]  # as timm names it

    def forward(self, images: Tensor) -> Tensor:
        maps = [self.stem(images).relu()]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        maps[-1] = self.widen(maps[-1]).relu()
        # With the channels last, as they lie in memory, the gradients need no reordering.
        return torch.cat([each.permute(0, 2, 3, 1).mean(dim=(1, 2)) for each in maps[1:]], dim=1)

    def folded(self) -> "CompactNetwork":
        """Return a copy for inference, with each batch normalisation folded into its convolution."""
        network = deepcopy(self).eval()
        for module in list(network.modules()):
            if isinstance(module, Convolution):
                module.fold()
        return network

    def spec(self) -> EncoderSpec:
        """Return the encoder as a card names it, holding its weights in half precision."""
        tensors = {name: each.cpu().half().contiguous() for name, each in self.folded().state_dict().items()}
        return EncoderSpec(
            name=COMPACT_ENCODER,
            pooling="final",
            mean=MEAN,
            std=STD,
            resize_filter="bilinear",
            weights_sha256=None,
        ).holding(safetensors.torch.save(tensors))


def load_network(weights: bytes, side_px: int) -> CompactNetwork:
    """Build the network whose widths these weights have."""
    try:
        tensors = {name: each.float() for name, each in safetensors.torch.load(weights).items()}
        stage_count = sum(name.endswith("reduce.convolve.bias") for name in tensors)
        layers = ["stem", *(f"stages.{index}.reduce" for index in range(stage_count)), "widen"]
        with torch.device("meta"):
            network = CompactNetwork(side_px, [len(tensors[f"{name}.convolve.bias"]) for name in layers])
            for module in list(network.modules()):
                if isinstance(module, Convolution):
                    module.normalise = nn.Identity()
                    module.convolve.bias = nn.Parameter(torch.empty(module.convolve.out_channels))
        network.load_state_dict(tensors, assign=True)
    except (KeyError, RuntimeError, TypeError, safetensors.SafetensorError) as error:
        raise MilscopeError(
            ErrorCode.INVALID_MODEL, "The model's own encoder is damaged. Import the model again."
        ) from error
    return network.eval()


# Tissue has no up or down, so a filter that is useful at one angle is useful at all four.
#
# Most of a layer's channels form groups of four that share one filter, turned by quarters. The others keep a
# filter that a turn leaves unchanged. Each tile then teaches all four angles at once, and the trained network
# is still a plain one that costs no more to run (Cohen and Welling, 2016; Veeling et al., 2018).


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
