import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from milscope_models.encoders.loading import describe_encoder
from milscope_models.encoders.pooling import TileEncoder
from milscope_pipelines.features.engines.resnets import WinogradConvolution, rearrange_resnet


def as_rows(maps):
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


@given(
    side=st.integers(1, 30), channels_in=st.integers(1, 6), channels_out=st.integers(1, 6), bias=st.booleans()
)
@torch.no_grad()
def test_it_equals_the_direct_convolution(side, channels_in, channels_out, bias):
    torch.manual_seed(0)
    direct = nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=bias)
    maps = torch.randn(2, channels_in, side, side)
    outputs = WinogradConvolution(direct, side)(as_rows(maps))
    torch.testing.assert_close(outputs, as_rows(direct(maps)), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("architecture", "pooling", "side_px", "capability", "replaced"),
    [
        ("resnet18", "final", 224, "AVX2", 13),
        ("resnet18", "final", 224, "AVX512", 9),
        ("resnet18", "last_three_stages", 100, "AVX2", 10),
        ("resnet18", "enlarged_texture", 96, "AVX2", 10),
        ("resnet26", "final", 100, "AVX2", 4),  # bottlenecks
        ("resnet10t", "final", 100, "AVX2", 2),  # its later shortcuts pool, which rows cannot
        ("seresnet18", "final", 100, "AVX2", 0),
        ("test_efficientnet", "final", 100, "AVX2", 0),
    ],
)
@torch.no_grad()
def test_a_rearranged_encoder_gives_the_same_features(
    architecture, pooling, side_px, capability, replaced, monkeypatch
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    torch.manual_seed(0)
    backbone = timm.create_model(architecture, num_classes=0)
    for norm in (module for module in backbone.modules() if isinstance(module, nn.BatchNorm2d)):
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            values.uniform_(0.2, 1)  # timm starts some at zero, which would hide whole branches
    encoder = TileEncoder(backbone, describe_encoder("resnet18", pooling), side_px).eval()
    pixels = torch.randint(0, 256, (3, side_px, side_px, 3), dtype=torch.uint8)
    expected = encoder(pixels)

    rearrange_resnet(encoder, pixels)

    assert sum(isinstance(module, WinogradConvolution) for module in encoder.modules()) == replaced
    torch.testing.assert_close(encoder(pixels), expected, atol=1e-5 * expected.max(), rtol=1e-4)
