"""Winograd's F(4x4, 3x3) convolution, written as matrix products (Lavin and Gray, 2016).

It gives a 3x3 convolution's fp32 result with a third to a quarter of the multiplications. OpenVINO
has no such kernel for fp32, and direct convolution already runs at the processor's peak.
"""

import numpy as np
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


def suits_winograd(convolution: nn.Conv2d) -> bool:
    shape = convolution.kernel_size, convolution.stride, convolution.padding, convolution.dilation
    return shape == ((3, 3), (1, 1), (1, 1), (1, 1)) and convolution.groups == 1


class WinogradConvolution(nn.Module):
    """On square maps with a row for each pixel: (tiles * side * side, channels)."""

    into_points: Tensor  # (36, 36)
    kernels: Tensor  # (36, channels in, channels out)
    out_of_points: Tensor  # (16, 36)

    def __init__(self, convolution: nn.Conv2d, side: int) -> None:
        super().__init__()
        self.side = side
        transform = torch.tensor(_KERNEL_TRANSFORM)
        weights = convolution.weight.flatten(2).permute(2, 1, 0)  # (9, channels in, channels out)
        kernels = torch.tensordot(torch.kron(transform, transform), weights, dims=1)
        into, out_of = torch.tensor(_INPUT_TRANSFORM).float(), torch.tensor(_OUTPUT_TRANSFORM).float()
        self.register_buffer("into_points", torch.kron(into, into))
        self.register_buffer("kernels", kernels)
        self.register_buffer("out_of_points", torch.kron(out_of, out_of))
        self.bias = convolution.bias

    def forward(self, pixels: Tensor) -> Tensor:
        tiles = int(pixels.shape[0]) // self.side**2
        _, channels_in, channels_out = map(int, self.kernels.shape)
        padded = torch.cat([pixels, torch.zeros(1, channels_in)])
        blocks = padded.index_select(0, _pixels_of_blocks(tiles, self.side)).reshape(36, -1)
        products = (self.into_points @ blocks).reshape(36, -1, channels_in) @ self.kernels
        outputs = (self.out_of_points @ products.reshape(36, -1)).reshape(-1, channels_out)
        in_order = outputs.index_select(0, _outputs_of_pixels(tiles, self.side))
        return in_order if self.bias is None else in_order + self.bias


def _pixels_of_blocks(tiles: int, side: int) -> Tensor:
    """Blocks of 6x6 pixels, 4 apart. Padding points at one pixel past the last, which is zero."""
    blocks = -(-side // 4)
    down, across, tile, block_row, block_column = np.indices((6, 6, tiles, blocks, blocks))
    y, x = 4 * block_row + down - 1, 4 * block_column + across - 1
    is_inside = (y >= 0) & (y < side) & (x >= 0) & (x < side)
    return torch.from_numpy(np.where(is_inside, (tile * side + y) * side + x, tiles * side**2).ravel())


def _outputs_of_pixels(tiles: int, side: int) -> Tensor:
    blocks = -(-side // 4)
    tile, y, x = np.indices((tiles, side, side))
    rows = np.ravel_multi_index((y % 4, x % 4, tile, y // 4, x // 4), (4, 4, tiles, blocks, blocks))
    return torch.from_numpy(rows.ravel())
