"""Each short name's architecture, made tiny, with random weights."""

import json

import timm
from safetensors.torch import save_file

from milscope_models.encoders.loading import constructor_arguments, describe_encoder

VIRCHOW = {"init_values": 1e-5, "mlp_ratio": 5.3375, "global_pool": ""}
# What each repository's config.json adds to the arguments that milscope gives.
PUBLISHED = {
    "resnet18": ("resnet18", {}),
    "lunit-dino": ("vit_small_patch16_224", {}),
    "phikon": ("vit_base_patch16_224", {}),
    "uni": ("vit_large_patch16_224", {}),
    "uni2-h": ("vit_giant_patch14_224", {}),
    "virchow": ("vit_huge_patch14_224", VIRCHOW),
    "virchow2": ("vit_huge_patch14_224", {**VIRCHOW, "reg_tokens": 4}),
    "h-optimus-0": ("vit_giant_patch14_reg4_dinov2", {}),
    "h-optimus-1": ("vit_giant_patch14_reg4_dinov2", {}),
    "gigapath": ("vit_giant_patch14_dinov2", {"patch_size": 16}),
}


def stand_in_sizes(name):
    if name == "resnet18":
        return {"channels": (8, 16, 64, 32)}
    return {"embed_dim": 24, "num_heads": 2, "depth": 4, "img_size": 224}


def save_stand_in(name, folder):
    architecture, from_config = PUBLISHED[name]
    arguments = {**from_config, **stand_in_sizes(name)}
    return save_timm_model(folder, architecture, arguments, constructor_arguments(describe_encoder(name)))


def save_timm_model(folder, architecture, arguments, unsaved_arguments=None):
    model = timm.create_model(architecture, num_classes=0, **{**(unsaved_arguments or {}), **arguments})
    config = {"architecture": architecture, "num_classes": 0, "model_args": arguments, "pretrained_cfg": {}}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return folder
