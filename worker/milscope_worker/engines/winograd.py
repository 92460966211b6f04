"""Winograd's F(4x4, 3x3) convolution, written as matrix products (Lavin and Gray, 2016).

It gives a 3x3 convolution's fp32 result with a third to a quarter of the multiplications. OpenVINO
has no such kernel for fp32, and direct convolution already runs at the processor's peak.
"""

import torch
from torch import Tensor, nn

_INPUT_TRANSFORM = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_TRANSFORM = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
_OUTPUT_TRANSFORM = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]

# The transforms cost in proportion to the side, and the saving to the channels.
_MIN_CHANNELS_PER_SIDE = 4
_MIN_CHANNELS = 128
# Below this side, reading four times the weights costs more than the multiplications saved.
_MIN_SIDE = 6


class WinogradConvolution(nn.Module):
    """A 3x3 convolution of stride 1 and padding 1, for square maps of one size."""

    spread: Tensor  # (6 * blocks, side): cuts a line into padded, overlapping blocks and transforms each
    kernels: Tensor  # (36, channels in, channels out)
    gather: Tensor  # (side, 6 * blocks): transforms back, joins the blocks and crops

    def __init__(self, convolution: nn.Conv2d, side: int) -> None:
        super().__init__()
        self.side, self.blocks = side, -(-side // 4)
        spread = torch.zeros(6, self.blocks, 4 * self.blocks + 2)
        gather = torch.zeros(4 * self.blocks, 6, self.blocks)
        for block in range(self.blocks):
            spread[:, block, 4 * block : 4 * block + 6] = torch.tensor(_INPUT_TRANSFORM)
            gather[4 * block : 4 * block + 4, :, block] = torch.tensor(_OUTPUT_TRANSFORM)
        transform = torch.tensor(_KERNEL_TRANSFORM, dtype=torch.float64)
        kernels = torch.einsum("ai,ocij,bj->abco", transform, convolution.weight.double(), transform)
        self.register_buffer("spread", spread[:, :, 1 : side + 1].flatten(0, 1).contiguous())
        self.register_buffer("kernels", kernels.flatten(0, 1).float().contiguous())
        self.register_buffer("gather", gather[:side].flatten(1).contiguous())

    def forward(self, maps: Tensor) -> Tensor:
        tiles, side, blocks = maps.shape[0], self.side, self.blocks
        channels_in, channels_out = self.kernels.shape[1:]
        rows = self.spread @ maps.permute(0, 2, 3, 1).reshape(tiles, side, -1)
        both = self.spread @ rows.reshape(-1, side, channels_in)
        by_point = both.reshape(tiles, 6, blocks, 6, -1).permute(1, 3, 0, 2, 4)
        products = by_point.reshape(36, -1, channels_in) @ self.kernels
        by_tile = products.reshape(6, 6, tiles, blocks, -1).permute(2, 0, 3, 1, 4)
        rows = self.gather @ by_tile.reshape(tiles, 6 * blocks, -1)
        both = self.gather @ rows.reshape(-1, 6 * blocks, channels_out)
        return both.reshape(tiles, side, side, channels_out).permute(0, 3, 1, 2)


def use_winograd(encoder: nn.Module, example: Tensor) -> None:
    """Replace each convolution that it makes faster on inputs shaped like the example."""
    shapes: dict[nn.Module, set[torch.Size]] = {}

    def note_shape(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        shapes.setdefault(module, set()).add(inputs[0].shape[1:])

    plain = {name: module for name, module in encoder.named_modules() if _is_plain_3x3(module)}
    hooks = [module.register_forward_pre_hook(note_shape) for module in plain.values()]
    encoder(example[:1])
    for hook in hooks:
        hook.remove()
    for name, module in plain.items():
        match list(shapes.get(module, ())):
            case [(channels, height, side)] if height == side and _pays(channels, side):
                assert isinstance(module, nn.Conv2d)
                encoder.set_submodule(name, WinogradConvolution(module, side))


def _is_plain_3x3(module: nn.Module) -> bool:
    return (
        type(module) is nn.Conv2d
        and (module.kernel_size, module.stride, module.padding) == ((3, 3), (1, 1), (1, 1))
        and (module.dilation, module.groups, module.padding_mode) == ((1, 1), 1, "zeros")
        and module.bias is None
    )


def _pays(channels: int, side: int) -> bool:
    return side >= _MIN_SIDE and channels >= max(_MIN_CHANNELS, _MIN_CHANNELS_PER_SIDE * side)
