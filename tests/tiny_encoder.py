"""An encoder that needs no download and almost no time."""

import json

CHANNELS = (8, 16, 16, 32)  # 32 features with "final" pooling, 112 with "last_three_stages"


def save_tiny_encoder(folder, seed=0):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    arguments = {"channels": CHANNELS, "zero_init_last": False}
    model = timm.create_model("test_resnet", num_classes=0, **arguments)
    config = {
        "architecture": "test_resnet",
        "num_classes": 0,
        "model_args": arguments,
        "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3, "interpolation": "bilinear"},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return folder


def cache_tiny_encoder(hub_cache, repository="tests/tiny"):
    """Put it where the hub keeps its downloads, since the service takes no folder. Return its name."""
    home = hub_cache / f"models--{repository.replace('/', '--')}"
    save_tiny_encoder(home / "snapshots" / ("0" * 40))
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text("0" * 40)
    return repository
