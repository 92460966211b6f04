"""CTransPath's first layers, which timm lacks. They replace a Swin transformer's patch embedding."""

from typing import Any

from timm.layers.patch_embed import PatchEmbed
from torch import nn


class ConvolutionalStem(PatchEmbed):
    """Two 3 x 3 convolutions that each halve the resolution, then a 1 x 1 one."""

    def __init__(self, *, in_chans: int, embed_dim: int, **settings: Any) -> None:
        super().__init__(in_chans=in_chans, embed_dim=embed_dim, **settings)
        self.proj: Any = nn.Sequential(
            *_halving(in_chans, embed_dim // 8),
            *_halving(embed_dim // 8, embed_dim // 4),
            nn.Conv2d(embed_dim // 4, embed_dim, 1),
        )


def _halving(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
