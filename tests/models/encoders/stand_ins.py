"""Each short name's architecture, made tiny, with random weights."""

import json

import timm
import transformers
from safetensors.torch import save_file

from milscope_models.encoders.known import KNOWN_ENCODERS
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
    "h0-mini": ("vit_base_patch14_reg4_dinov2", {"global_pool": "", "mlp_ratio": 5.33334}),
    "kaiko-vits16": ("vit_small_patch16_224", {}),
    "kaiko-vits8": ("vit_small_patch8_224", {}),
    "kaiko-vitb16": ("vit_base_patch16_224", {}),
    "kaiko-vitb8": ("vit_base_patch8_224", {}),
    "kaiko-vitl14": ("vit_large_patch14_reg4_dinov2", {}),
    "ctranspath": ("swin_tiny_patch4_window7_224", {}),
    "gigapath": ("vit_giant_patch14_dinov2", {"patch_size": 16}),
}
IN_TRANSFORMERS_FORMAT = {
    "phikon-v2": {"patch_size": 16, "image_size": 224},
    "midnight": {"patch_size": 14, "image_size": 518, "use_swiglu_ffn": True},
}
TINY_TRANSFORMER = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}


def stand_in_sizes(name):
    if name in IN_TRANSFORMERS_FORMAT:
        return {}
    if name == "ctranspath":
        return {"embed_dim": 24, "depths": (1, 2, 1, 1)}
    if name == "resnet18":
        return {"channels": (8, 16, 64, 32)}
    return {"embed_dim": 24, "num_heads": 2, "depth": 4, "img_size": 224}


def save_stand_in(name, folder):
    if name in IN_TRANSFORMERS_FORMAT:
        save_transformers_model(folder, "dinov2", **TINY_TRANSFORMER, **IN_TRANSFORMERS_FORMAT[name])
        return folder
    architecture, from_config = PUBLISHED[name]
    arguments = {**from_config, **stand_in_sizes(name)}
    spec = describe_encoder(KNOWN_ENCODERS[name].repository)
    return save_timm_model(folder, architecture, arguments, constructor_arguments(spec))


def save_timm_model(folder, architecture, arguments, unsaved_arguments=None):
    model = timm.create_model(architecture, num_classes=0, **{**(unsaved_arguments or {}), **arguments})
    config = {"architecture": architecture, "num_classes": 0, "model_args": arguments, "pretrained_cfg": {}}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return folder


def save_transformers_model(folder, kind, **settings):
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": 0.5, "image_std": 0.25}))
    return model.eval()
