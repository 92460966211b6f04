import json
import shutil
from contextlib import suppress
from typing import get_args

import pytest
import timm
import torch
from huggingface_hub.errors import LocalEntryNotFoundError

from milscope.errors import MilscopeError
from milscope.schemas.pooling import Pooling
from milscope_models.encoders.convolutional_stem import ConvolutionalStem
from milscope_models.encoders.known import KNOWN_ENCODERS, licence_limit
from milscope_models.encoders.loading import (
    describe_encoder,
    load_encoder,
    resolve_encoder,
    training_pooling,
)
from tests.models.encoders.stand_ins import (
    IN_TRANSFORMERS_FORMAT,
    save_stand_in,
    save_timm_model,
    stand_in_sizes,
)
from tests.tiny_encoder import save_tiny_encoder


@pytest.fixture
def unreachable_hub(monkeypatch):
    def refuse(repository, name):
        raise LocalEntryNotFoundError(repository)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)


@pytest.mark.parametrize("name", KNOWN_ENCODERS)
def test_each_short_name_gives_one_row_a_tile_with_every_pooling_that_it_takes(name, tmp_path):
    spec = resolve_encoder(f"{name}={save_stand_in(name, tmp_path)}")
    spec = spec.model_copy(update={"arguments": {**spec.arguments, **stand_in_sizes(name)}})
    pixels = torch.randint(256, (3, 56, 56, 3), dtype=torch.uint8)
    widths = {}
    for pooling in get_args(Pooling):
        with suppress(MilscopeError):
            encoder = load_encoder(spec.model_copy(update={"pooling": pooling}), 56)
            rows = encoder(pixels)
            torch.testing.assert_close(rows[2:], encoder(pixels[2:]), atol=1e-4, rtol=0)
            widths[pooling] = rows.shape[1:]
    if name == "resnet18":
        assert widths == {"final": (32,), "last_three_stages": (112,), "enlarged_texture": (176,)}
    elif name == "ctranspath":
        assert (widths["final"], "class_and_mean" in widths) == ((192,), False)
    elif name in IN_TRANSFORMERS_FORMAT:
        assert widths == {"final": (24,), "class_and_mean": (48,)}
    else:
        assert widths == {"final": (24,), "last_three_stages": (72,), "class_and_mean": (48,)}


def test_ctranspaths_stem_has_the_layers_of_its_authors_checkpoint():
    stem = ConvolutionalStem(in_chans=3, embed_dim=96, patch_size=4, norm_layer=torch.nn.LayerNorm)
    assert {name: each.shape for name, each in stem.named_parameters() if name.endswith("weight")} == {
        "proj.0.weight": (12, 3, 3, 3),
        "proj.1.weight": (12,),
        "proj.3.weight": (24, 12, 3, 3),
        "proj.4.weight": (24,),
        "proj.6.weight": (96, 24, 1, 1),
        "norm.weight": (96,),
    }


def test_only_encoders_that_forbid_commercial_use_get_a_limit_on_the_card():
    free = [name for name in KNOWN_ENCODERS if not licence_limit(describe_encoder(name), None)]
    assert free == ["resnet18", "midnight", "virchow", "h-optimus-0"]


@pytest.mark.parametrize(
    ("name", "is_typed"), [("phikon", True), ("lunit-dino", True), ("lunit-dino", False)]
)
def test_an_encoder_in_a_folder_keeps_its_limit(tiny_encoder, name, is_typed):
    typed = f"{name}={tiny_encoder}"
    limit = licence_limit(resolve_encoder(typed), typed if is_typed else None)
    assert KNOWN_ENCODERS[name].licence in limit
    assert licence_limit(resolve_encoder(str(tiny_encoder)), str(tiny_encoder)) is None


def test_virchows_final_pooling_is_its_class_token(tmp_path):
    name = f"virchow2={save_stand_in('virchow2', tmp_path)}"
    pixels = torch.randint(256, (2, 56, 56, 3), dtype=torch.uint8)
    final, both = (load_encoder(resolve_encoder(name, pooling), 56)(pixels) for pooling in ("final", None))
    torch.testing.assert_close(final, both[:, :24])


@pytest.mark.parametrize(
    ("architecture", "arguments", "pooling", "cause"),
    [
        ("test_resnet", {"global_pool": ""}, "final", "not one row of features"),
        ("test_vit", {"global_pool": "avg", "class_token": False}, "class_and_mean", "no class token"),
    ],
)
def test_an_output_that_is_not_a_tiles_features_is_refused(tmp_path, architecture, arguments, pooling, cause):
    spec = resolve_encoder(str(save_timm_model(tmp_path, architecture, arguments)), pooling)
    with pytest.raises(MilscopeError, match=cause):
        load_encoder(spec, 64)


def test_weights_that_were_cut_short_are_named_as_the_cause(tiny_encoder, tmp_path):
    shutil.copy(tiny_encoder / "config.json", tmp_path)
    (tmp_path / "model.safetensors").write_bytes((tiny_encoder / "model.safetensors").read_bytes()[:9000])
    with pytest.raises(MilscopeError, match="is cut short"):
        load_encoder(resolve_encoder(str(tmp_path)), 32)


def test_a_folder_gives_its_own_normalisation(tiny_encoder):
    spec = resolve_encoder(str(tiny_encoder))
    assert (spec.mean, spec.std, spec.resize_filter) == ((0.5,) * 3, (0.25,) * 3, "bilinear")


def test_a_short_name_before_a_folder_supplies_the_makers_settings(tiny_encoder):
    spec = resolve_encoder(f"Lunit-DINO={tiny_encoder}")
    assert (spec.name, spec.mean) == (str(tiny_encoder), KNOWN_ENCODERS["lunit-dino"].mean)


def test_pixels_are_normalised_channel_by_channel(tiny_encoder):
    spec = resolve_encoder(f"resnet18={tiny_encoder}")
    encoder = load_encoder(spec, 32)
    pixels = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    images = (pixels / 255 - torch.tensor(spec.mean)) / torch.tensor(spec.std)
    torch.testing.assert_close(encoder(pixels), encoder.backbone(images.permute(0, 3, 1, 2)))


def test_training_pools_several_stages_of_a_resnet(tiny_encoder):
    assert training_pooling(str(tiny_encoder)) == "last_three_stages"


def test_a_transformer_takes_tiles_of_another_size_than_its_own(tmp_path):
    timm.models._hub.save_for_hf(timm.create_model("test_vit"), tmp_path, safe_serialization=True)
    encoder = load_encoder(resolve_encoder(str(tmp_path)), 96)
    assert encoder(torch.zeros(1, 96, 96, 3, dtype=torch.uint8)).shape == (1, 64)
    assert training_pooling(str(tmp_path)) == "final"


def test_changed_weights_are_refused(tmp_path):
    spec = resolve_encoder(str(save_tiny_encoder(tmp_path)))
    save_tiny_encoder(tmp_path, seed=1)
    with pytest.raises(MilscopeError, match="does not hold the weights that the model was made with"):
        load_encoder(spec, 32)


def test_a_folder_in_another_format_is_named_as_the_cause(tiny_encoder, tmp_path):
    shutil.copy(tiny_encoder / "model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"network": "vit"}))
    with pytest.raises(MilscopeError, match="neither timm's format nor"):
        resolve_encoder(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("uni", "accept its terms at https://huggingface.co/MahmoodLab/UNI and set HF_TOKEN"),
        ("phikon", "reaches huggingface.co"),
        ("no-such-encoder", "short names: resnet18, lunit-dino"),
    ],
)
def test_an_encoder_that_cannot_be_fetched_says_what_to_do(name, advice, unreachable_hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    with pytest.raises(MilscopeError, match=f"encoder_unavailable: .*{advice}"):
        resolve_encoder(name)


def test_a_cached_encoder_needs_no_hub(resnet18, unreachable_hub):
    assert resolve_encoder("resnet18.tv_in1k") == resolve_encoder("hf-hub:timm/resnet18.tv_in1k") == resnet18
