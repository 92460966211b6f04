"""Builds a compact encoder's OpenVINO graph layer by layer, which takes a tenth of the time of tracing it."""

from typing import Any, cast

import numpy as np
import openvino
from openvino import opset13 as ops

from milscope.schemas.features import FeatureSpec
from milscope_models.compact.network import CompactNetwork, Convolution, Stage
from milscope_models.encoders.loading import load_encoder


def compact_graph(spec: FeatureSpec, batch_size: int) -> openvino.Model:
    """uint8 (tiles, side, side, 3) -> (tiles, features), as `TileEncoder` and `CompactNetwork` compute it."""
    encoder, side_px = load_encoder(spec.encoder, spec.tile_px), spec.tile_px
    network: CompactNetwork = encoder.backbone
    pixels = ops.parameter([batch_size, side_px, side_px, 3], np.uint8)
    rows = ops.convert(ops.reshape(pixels, [batch_size, side_px, 3 * side_px], False), np.float32)
    rows = ops.divide(ops.subtract(rows, encoder.mean.numpy()), encoder.std.numpy())
    images = ops.transpose(ops.reshape(rows, [batch_size, side_px, side_px, 3], False), [0, 3, 1, 2])

    maps = [ops.relu(_convolved(images, network.stem))]
    for stage in cast(list[Stage], network.stages):
        reduced = ops.relu(_convolved(maps[-1], stage.reduce))
        maps.append(ops.relu(ops.add(reduced, _convolved(reduced, stage.refine))))
    maps[-1] = ops.relu(_convolved(maps[-1], network.widen))
    return openvino.Model(ops.concat([ops.reduce_mean(each, [2, 3]) for each in maps[1:]], 1), [pixels])


def _convolved(images: Any, layer: Convolution) -> Any:
    settings = layer.convolve
    assert settings.bias is not None  # the batch normalisation has been folded in
    stride, padding = list(settings.stride), list(settings.padding)
    convolved = ops.convolution(images, settings.weight.numpy(), stride, padding, padding, [1, 1])
    return ops.add(convolved, settings.bias.numpy().reshape(1, -1, 1, 1))
