import json
import shutil

import pytest
import timm
import torch
from huggingface_hub.errors import LocalEntryNotFoundError

from milscope.errors import MilscopeError
from milscope_models.encoders import files
from milscope_models.encoders.known import KNOWN_ENCODERS
from milscope_models.encoders.loading import (
    constructor_arguments,
    describe_encoder,
    load_encoder,
    resolve_encoder,
    training_pooling,
)
from milscope_models.encoders.pooling import TileEncoder
from tests.tiny_encoder import save_tiny_encoder

GIANT = {"embed_dim": 1536, "num_heads": 24, "img_size": 224}
HUGE = {"img_size": 224, "init_values": 1e-5, "mlp_ratio": 5.3375, "global_pool": ""}
# What each repository's config.json adds to the catalog's arguments, and the width its makers state.
PUBLISHED = {
    "resnet18": ("resnet18", {}, 512),
    "lunit-dino": ("vit_small_patch16_224", {}, 384),
    "phikon": ("vit_base_patch16_224", {}, 768),
    "uni": ("vit_large_patch16_224", {}, 1024),
    "uni2-h": ("vit_giant_patch14_224", {}, 1536),
    "virchow": ("vit_huge_patch14_224", HUGE, 2560),
    "virchow2": ("vit_huge_patch14_224", {**HUGE, "reg_tokens": 4}, 2560),
    "h-optimus-0": ("vit_giant_patch14_reg4_dinov2", GIANT, 1536),
    "h-optimus-1": ("vit_giant_patch14_reg4_dinov2", GIANT, 1536),
    "gigapath": ("vit_giant_patch14_dinov2", {**GIANT, "patch_size": 16}, 1536),
}


@pytest.fixture
def unreachable_hub(monkeypatch):
    def refuse(repository, name):
        raise LocalEntryNotFoundError(repository)

    monkeypatch.setattr(files, "hf_hub_download", refuse)


@pytest.mark.parametrize("name", KNOWN_ENCODERS)
def test_each_short_name_builds_with_random_weights_and_gives_the_published_width(name):
    architecture, from_config, width = PUBLISHED[name]
    spec = describe_encoder(name)
    shallow = {"depth": 1} if architecture.startswith("vit") else {}
    arguments = {**from_config, **constructor_arguments(spec), **shallow}
    encoder = TileEncoder(timm.create_model(architecture, num_classes=0, **arguments), spec, 224).eval()
    with torch.no_grad():
        assert encoder(torch.zeros(1, 224, 224, 3, dtype=torch.uint8)).shape == (1, width)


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


def test_a_folder_that_is_not_timms_is_named_as_the_cause(tiny_encoder, tmp_path):
    shutil.copy(tiny_encoder / "model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vit"}))
    with pytest.raises(MilscopeError, match="names no timm architecture"):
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
    monkeypatch.setattr(files, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(MilscopeError, match=f"encoder_unavailable: .*{advice}"):
        resolve_encoder(name)


def test_a_cached_encoder_needs_no_hub(resnet18, unreachable_hub):
    assert resolve_encoder("resnet18.tv_in1k") == resolve_encoder("hf-hub:timm/resnet18.tv_in1k") == resnet18
