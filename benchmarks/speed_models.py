"""Adds the model that `benchmarks.speed` times: python -m benchmarks.speed_models NAME FOLDER [CHECKPOINT]"""

import json
import sys
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_models.checkpoints import import_checkpoint
from milscope_models.compact.network import CompactNetwork
from milscope_models.encoders.loading import resolve_encoder
from milscope_models.heads.acmil import Acmil, AcmilSettings
from milscope_models.network import SlideNetwork
from milscope_models.slide_model import SlideModel

ARCHITECTURES = {
    "resnet18": ("resnet18", 512),
    "vit-s": ("vit_small_patch16_224", 384),
    "vit-l": ("vit_large_patch16_224", 1024),
}


def save_random_encoder(architecture: str, folder: Path, **arguments: int) -> Path:
    """Random weights cost the same time as trained ones, and need no download."""
    folder.mkdir()
    config = {"architecture": architecture, "num_classes": 0, "pretrained_cfg": {"interpolation": "bilinear"}}
    (folder / "config.json").write_text(json.dumps(config | {"model_args": arguments}))
    save_file(
        timm.create_model(architecture, num_classes=0, **arguments).state_dict(), folder / "model.safetensors"
    )
    return folder


def add_model(name: str, work: Path, checkpoint: Path | None = None, **arguments: int) -> None:
    """`arguments` are timm's, for a random encoder."""
    torch.manual_seed(0)
    is_trained = checkpoint is not None and name == "resnet18"
    if name == "compact":
        from milscope_pipelines.studies.distil import COPY_TILE_PX  # the GPU bundle cannot import it

        network = CompactNetwork(COPY_TILE_PX)
        encoder, feature_width, tile_px = network.spec(), network.num_features, COPY_TILE_PX
    else:
        (architecture, feature_width), tile_px = ARCHITECTURES[name], 224
        encoder = resolve_encoder(
            name if is_trained else str(save_random_encoder(architecture, work / name, **arguments))
        )
    card = ModelCard(
        name=name,
        classes=["benign", "atypical", "malignant"],
        features=FeatureSpec(encoder=encoder, tile_um=128, tile_px=tile_px),
        feature_width=feature_width,
        heads={"acmil": Acmil.spec(AcmilSettings())},
    )
    model = import_checkpoint(checkpoint, card) if is_trained else SlideModel(card, SlideNetwork(card))
    with ModelStore(DataFolder(work / "data")).adding(name, replace=True) as folder:
        model.save(folder)


if __name__ == "__main__":
    add_model(sys.argv[1], *map(Path, sys.argv[2:]))
