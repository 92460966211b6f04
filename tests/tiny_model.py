"""A small model with random weights, for tests of everything around a model."""

import torch

from milscope.schemas.features import EncoderSpec, FeatureSpec
from milscope.schemas.model_card import ModelCard, Reference
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_models.encoders.loading import load_encoder, resolve_encoder
from milscope_models.heads.acmil import Acmil, AcmilSettings
from milscope_models.heads.targetedmil import TargetedMil, TargetedMilSettings
from milscope_models.network import SlideNetwork
from milscope_models.slide_model import SlideModel


def save_tiny_model(
    data_dir,
    encoder,
    name="tiny",
    *,
    task="classes",
    classes=("normal", "tumour"),
    tile_um=64.0,
    tile_px=32,
    branches=3,
    attention="gated",
    targetedmil=True,
    no_call=False,
    seed=0,
):
    """Add the model to the data folder, in place of any of that name, and return it as stored.

    `encoder` is a folder, or a spec.
    """
    encoder = encoder if isinstance(encoder, EncoderSpec) else resolve_encoder(str(encoder))
    features = FeatureSpec(encoder=encoder, tile_um=tile_um, tile_px=tile_px)
    with torch.no_grad():
        tile = torch.zeros(1, tile_px, tile_px, 3, dtype=torch.uint8)
        width = load_encoder(features.encoder, tile_px)(tile).shape[1]
    heads = {}
    if branches:
        heads["acmil"] = Acmil.spec(AcmilSettings(attention=attention, branches=branches, hidden_width=16))
    if targetedmil:
        heads["targetedmil"] = TargetedMil.spec(
            TargetedMilSettings(hidden_width=16, latent_width=4, top_exponent=0)
        )
    card = ModelCard(
        name=name,
        description="Random weights, for tests.",
        task=task,
        target=None if task == "classes" else "months",
        classes=list(classes) if task == "classes" else [],
        negative_class=classes[0] if targetedmil else None,
        features=features,
        feature_width=width,
        heads=heads,
        reference=Reference(components=1, prototypes=1, novelty_limit=1, most_tiles=10**7),
    )
    torch.manual_seed(seed)
    network = SlideNetwork(card)
    network.memory.prototypes.fill_(2 if no_call else 0)
    store = ModelStore(DataFolder(data_dir))
    with store.adding(name, replace=True) as folder:
        SlideModel(card, network).save(folder)
    return SlideModel.load(store.path(name))
