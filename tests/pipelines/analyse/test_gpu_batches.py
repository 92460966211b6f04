"""Without a GPU, the same code runs with torchvision's CPU decoder."""

import shutil

import pytest
import torch

from milscope.schemas.features import FeatureSpec
from milscope.slides.opening import open_slide
from milscope.tissue.tiling import plan_tiles
from milscope_models.devices import choose_device
from milscope_models.encoders.loading import describe_encoder
from milscope_pipelines.features.embedding import gpu_batches
from milscope_pipelines.features.embedding.batches import cpu_batches
from milscope_pipelines.features.embedding.gpu_batches import GpuBatches
from tests.drawing import damage_file_tile, draw_tissue, write_svs


def read_both_ways(path, tile_um, tile_px):
    spec = FeatureSpec(encoder=describe_encoder("resnet18"), tile_um=tile_um, tile_px=tile_px)
    with open_slide(path) as slide:
        tiles = plan_tiles(slide, tile_um, tile_px).tiles
        everything = range(len(tiles))
        on_gpu = GpuBatches(slide, tiles, spec, choose_device("auto"))
        return on_gpu(everything), cpu_batches(slide, tiles, spec)(everything), len(tiles)


@pytest.mark.parametrize(("tile_um", "tile_px"), [(256, 112), (300, 48)])
def test_tiles_are_close_to_the_reference(slide, tile_um, tile_px):
    (indices, pixels), (expected_indices, expected), _ = read_both_ways(slide, tile_um, tile_px)
    assert indices == expected_indices
    assert 0 < (pixels.cpu().float() - expected).abs().mean() < 2


def test_damaged_tiles_are_left_out_as_on_the_cpu(slide, tmp_path):
    damaged = shutil.copy(slide, tmp_path / "damaged.svs")
    damage_file_tile(damaged, 1000, 1000)
    (indices, _), (expected_indices, _), count = read_both_ways(damaged, 128, 112)
    assert indices == expected_indices
    assert len(indices) < count


@pytest.mark.parametrize("misreads_colours", [False, True])
def test_rgb_jpeg_is_decoded_on_the_gpu_unless_its_decoder_misreads_it(
    tmp_path, monkeypatch, misreads_colours
):
    decode, calls = gpu_batches.decode_jpeg, []

    def decode_jpeg(*arguments):
        calls.append(arguments)
        return [255 - image if misreads_colours else image for image in decode(*arguments)]

    monkeypatch.setattr(gpu_batches, "decode_jpeg", decode_jpeg)
    pixels = draw_tissue(tissue=(0, 0, 960, 960))
    path = write_svs(tmp_path / "a.svs", pixels, compressionargs={"outcolorspace": "rgb"}, photometric="rgb")
    (_, read), (_, expected), _ = read_both_ways(path, 128, 112)
    assert len(calls) == 1
    assert (read.cpu().float() - expected).abs().mean() < 1


def test_a_classic_aperio_file_reaches_a_decoder_that_goes_by_the_channels_names(shared_data, monkeypatch):
    decode, left_to_cpu = gpu_batches.decode_jpeg, []

    def decode_without_the_adobe_marker(encoded, *arguments):
        return decode([torch.cat([stream[:2], stream[18:]]) for stream in encoded], *arguments)

    def read_on_cpu(slide, tiles, *arguments, **options):
        read = cpu_batches(slide, tiles, *arguments, **options)
        return lambda indices: left_to_cpu.extend(indices) or read(indices)

    monkeypatch.setattr(gpu_batches, "decode_jpeg", decode_without_the_adobe_marker)
    monkeypatch.setattr(gpu_batches, "cpu_batches", read_on_cpu)
    path = shared_data / "scanner" / "CMU-1-Small-Region.svs"
    (indices, read), (expected_indices, expected), count = read_both_ways(path, 128, 112)
    assert indices == expected_indices
    assert 0 < len(left_to_cpu) < count / 5  # those that overhang the edge
    assert (read.cpu().float() - expected).abs().mean(dim=(1, 2, 3)).max() < 1
