"""Rearranges a ResNet so that a CPU computes the same features sooner.

Its 3x3 convolutions become Winograd's, which want a row for each pixel. Early stages, whose maps are large,
take few tiles at a time so that they stay in the cache. Late ones, whose weights are large, take the batch.
"""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from milscope_models.encoders.pooling import TileEncoder
from milscope_pipelines.features.engines.winograd import WinogradConvolution, suits_winograd

_STEM = ("conv1", "bn1", "act1", "maxpool")
_STAGES = ("layer1", "layer2", "layer3", "layer4")
_PLAIN_LAYERS = (nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Identity)
_PIXELS_AT_A_TIME = 1600
# Below this side, reading four times the weights costs more than the multiplications saved.
_MIN_SIDE = 6


@dataclass(frozen=True)
class _Sides:
    before: int
    after: int


class _InParts(nn.Module):
    def __init__(self, layers: list[nn.Module], tiles: int) -> None:
        super().__init__()
        self.layers, self.tiles = nn.Sequential(*layers), tiles

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([self.layers(part) for part in maps.split(self.tiles)])


class _ToRows(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(0, 2)


class _ToMaps(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, rows: Tensor) -> Tensor:
        return rows.reshape(-1, self.side, self.side, rows.shape[1]).permute(0, 3, 1, 2)


def rearrange_resnet(encoder: TileEncoder, example: Tensor) -> None:
    """For inputs shaped like the example. Any other network is left as it is."""
    from timm.models.resnet import ResNet

    backbone = encoder.backbone
    if type(backbone) is not ResNet:
        return
    sides = _measure(encoder, example)
    for name in _STAGES:
        stage = backbone.get_submodule(name)
        if stage not in sides:  # the pooling stops before it
            continue
        side, layers = sides[stage].after, [stage]
        if _gains_from_winograd(stage, side):
            _convert_to_rows(stage, sides)
            layers = [_ToRows(), stage, _ToMaps(side)]
        if name == _STAGES[0]:  # the stem's maps are the largest of all
            layers = [*map(backbone.get_submodule, _STEM), *layers]
            for part in _STEM:
                backbone.set_submodule(part, nn.Identity())
        backbone.set_submodule(name, _InParts(layers, tiles=max(1, _PIXELS_AT_A_TIME // side**2)))


def _measure(encoder: TileEncoder, example: Tensor) -> dict[nn.Module, _Sides]:
    sides = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        sides[module] = _Sides(inputs[0].shape[-1], output.shape[-1])

    stages = map(encoder.backbone.get_submodule, _STAGES)
    hooks = [module.register_forward_hook(note) for stage in stages for module in stage.modules()]
    encoder(example[:1])
    for hook in hooks:
        hook.remove()
    return sides


def _gains_from_winograd(stage: nn.Module, side: int) -> bool:
    leaves = [layer for layer in stage.modules() if not list(layer.children())]
    channels = [layer.in_channels for layer in leaves if type(layer) is nn.Conv2d and suits_winograd(layer)]
    # The transforms are bound by memory. On few channels they pay only beside AVX2's slower multiplication.
    fewest_channels = 64 if torch.backends.cpu.get_cpu_capability() == "AVX2" else 128
    is_plain = all(type(layer) in _PLAIN_LAYERS for layer in leaves)
    return is_plain and side >= _MIN_SIDE and min(channels, default=0) >= fewest_channels


def _convert_to_rows(stage: nn.Module, sides: dict[nn.Module, _Sides]) -> None:
    """Each convolution takes in the normalisation that follows it. What is left works on any shape."""
    for parent in list(stage.modules()):
        for (name, layer), (norm_name, norm) in list(itertools.pairwise(parent.named_children())):
            if isinstance(layer, nn.Conv2d):
                assert isinstance(norm, nn.BatchNorm2d)
                fused, side = fuse_conv_bn_eval(layer, norm), sides[layer].before
                on_rows = (
                    WinogradConvolution(fused, side)
                    if suits_winograd(fused)
                    else nn.Sequential(_ToMaps(side), fused, _ToRows())
                )
                parent.set_submodule(name, on_rows)
                parent.set_submodule(norm_name, nn.Identity())
