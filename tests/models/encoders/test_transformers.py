"""Encoders in the transformers format, against that library's own output."""

import json
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from milscope.errors import MilscopeError
from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.slides.opening import open_slide
from milscope_models.devices import choose_device
from milscope_models.encoders.loading import load_encoder, resolve_encoder, training_pooling
from milscope_pipelines.features.embedding.batches import cpu_batches
from milscope_pipelines.features.engines.compiling import draw_calibration_tiles
from milscope_pipelines.features.engines.cpu import CpuEngine
from milscope_pipelines.features.engines.cuda import CudaEngine
from tests.models.encoders.stand_ins import TINY_TRANSFORMER, save_transformers_model

DINOV2 = "facebook/dinov2-small"
PIXELS = torch.from_numpy(draw_calibration_tiles(3, 64))
IMAGES = ((PIXELS / 255 - 0.5) / 0.25).permute(0, 3, 1, 2)
SMALL_CNN = {"hidden_sizes": [8, 8, 16, 24], "depths": [1, 1, 1, 1]}
KINDS = {
    "dinov2_with_registers": TINY_TRANSFORMER,
    "dinov3_vit": {**TINY_TRANSFORMER, "num_register_tokens": 2},
    "vit": {**TINY_TRANSFORMER, "intermediate_size": 32},
    "swin": {"embed_dim": 12, "depths": [1, 2], "num_heads": [1, 2]},
    "resnet": SMALL_CNN,
    "convnextv2": SMALL_CNN,
}


def least_cosine(found, expected):
    return torch.cosine_similarity(torch.as_tensor(found), expected).min()


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    save_transformers_model(tmp_path, "dinov2", **TINY_TRANSFORMER)
    return tmp_path


@torch.no_grad()
def test_dinov2_gives_its_librarys_features_from_a_file_through_each_exact_engine(tmp_path):
    spec = FeatureSpec(encoder=resolve_encoder(DINOV2, "class_and_mean"), tile_um=128, tile_px=112)
    tile = Image.fromarray(draw_calibration_tiles(1, 256)[0])
    tile.save(tmp_path / "tile.png")
    with open_slide(tmp_path / "tile.png", 0.5) as slide:
        _, pixels = cpu_batches(slide, Tiles(np.zeros((1, 2), int), 256, 256), spec)(range(1))
    processor = transformers.BitImageProcessorPil.from_pretrained(DINOV2)
    inputs = processor(tile, size={"shortest_edge": 112}, do_center_crop=False, return_tensors="pt")
    tokens = transformers.AutoModel.from_pretrained(DINOV2)(**inputs).last_hidden_state
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)

    np.testing.assert_allclose(CpuEngine(spec, "fp32", tmp_path, 1).encode(pixels), expected, atol=1e-3)
    half_precision = CudaEngine(load_encoder(spec.encoder, 112), choose_device("auto"))
    assert least_cosine(half_precision.encode(pixels), expected) > 0.9999


def test_screening_in_int8_stays_close(folder, tmp_path):
    spec = FeatureSpec(encoder=resolve_encoder(str(folder)), tile_um=64, tile_px=64)
    screened = CpuEngine(spec, "int8", tmp_path / "compiled", 1).encode(PIXELS)
    assert 0.99 < least_cosine(screened, load_encoder(spec.encoder, 64)(PIXELS)) < 1


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_each_type_of_network_gives_its_librarys_features_when_compiled(kind, tmp_path):
    model = save_transformers_model(tmp_path, kind, **KINDS[kind])
    output = model(IMAGES, **({"interpolate_pos_encoding": True} if kind == "vit" else {}))
    expected = output.last_hidden_state[:, 0] if kind == "vit" else output.pooler_output.flatten(1)
    spec = FeatureSpec(encoder=resolve_encoder(str(tmp_path)), tile_um=64, tile_px=64)
    found = CpuEngine(spec, "fp32", tmp_path / "compiled", 1).encode(PIXELS)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@torch.no_grad()
def test_registers_are_left_out_of_the_mean_of_the_patches(tmp_path):
    model = save_transformers_model(tmp_path, "dinov2_with_registers", **TINY_TRANSFORMER)
    found = load_encoder(resolve_encoder(str(tmp_path), "class_and_mean"), 64)(PIXELS)
    torch.testing.assert_close(found[:, 24:], model(IMAGES).last_hidden_state[:, 5:].mean(1))


def test_training_pools_several_stages_of_a_resnet(tmp_path):
    save_transformers_model(tmp_path, "resnet", **SMALL_CNN)
    spec = resolve_encoder(str(tmp_path), training_pooling(str(tmp_path)))
    assert load_encoder(spec, 64)(PIXELS).shape == (3, 8 + 16 + 24)


@torch.no_grad()
def test_a_classifiers_weights_give_its_backbones_features(folder):
    classifier = transformers.AutoModelForImageClassification.from_pretrained(folder)
    (folder / "model.safetensors").unlink()
    torch.save(classifier.state_dict(), folder / "pytorch_model.bin")
    found = load_encoder(resolve_encoder(str(folder)), 64)(PIXELS)
    torch.testing.assert_close(found, classifier.dinov2(IMAGES).pooler_output)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"auto_map": {"AutoModel": "own.Model"}}, "code from outside the transformers library"),
        ({"quantization_config": {"quant_method": "fp8"}}, "code from outside the transformers library"),
        ({"model_type": "bert"}, "is of the type bert"),
        ({"num_hidden_layers": 3}, "its weights lack"),
        ({"hidden_size": 48}, "cannot be run"),
        ({"hidden_size": "wide"}, "cannot be run"),
    ],
)
def test_a_network_that_cannot_be_built_as_published_is_refused(folder, changes, cause):
    edit_json(folder / "config.json", **changes)
    with pytest.raises(MilscopeError, match=f"encoder_unavailable: .*{cause}"):
        load_encoder(resolve_encoder(str(folder)), 64)


def test_a_configuration_chooses_neither_the_attention_code_nor_the_weights_file(folder):
    expected = load_encoder(resolve_encoder(str(folder)), 64)(PIXELS)
    doubled = {name: 2 * each for name, each in load_file(folder / "model.safetensors").items()}
    save_file(doubled, folder / "other.safetensors")
    choices = {"attn_implementation": "own", "_attn_implementation": "own"}
    edit_json(folder / "config.json", transformers_weights="other.safetensors", **choices)
    torch.testing.assert_close(load_encoder(resolve_encoder(str(folder)), 64)(PIXELS), expected)


def test_the_normalisation_is_never_guessed(folder):
    edit_json(folder / "preprocessor_config.json", do_rescale=False, image_mean=127.5, image_std=51)
    spec = resolve_encoder(str(folder))
    assert (spec.mean, spec.std) == ((0.5,) * 3, (0.2,) * 3)
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(MilscopeError, match="does not say how to normalise"):
        resolve_encoder(str(folder))
    assert resolve_encoder(f"midnight={folder}").std == (0.5,) * 3


def test_the_missing_library_is_named_with_its_install_command(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(MilscopeError, match=r"encoder_unavailable: .*pip install transformers"):
        load_encoder(resolve_encoder(str(folder)), 64)
