import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from milscope_worker.engines.winograd import WinogradConvolution, use_winograd


@given(side=st.integers(1, 30), channels_in=st.integers(1, 6), channels_out=st.integers(1, 6))
@torch.no_grad()
def test_it_equals_the_direct_convolution(side, channels_in, channels_out):
    torch.manual_seed(0)
    direct = nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False)
    maps = torch.randn(2, channels_in, side, side)
    torch.testing.assert_close(WinogradConvolution(direct, side)(maps), direct(maps), atol=2e-5, rtol=0)


@torch.no_grad()
def test_only_deep_convolutions_of_stride_one_are_replaced():
    network = timm.create_model("resnet10t").eval()
    use_winograd(network, torch.zeros(1, 3, 224, 224))
    replaced = [name for name, module in network.named_modules() if isinstance(module, WinogradConvolution)]
    assert replaced == ["layer2.0.conv2", "layer3.0.conv2", "layer4.0.conv2"]
