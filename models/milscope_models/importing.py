"""Turns a file that a user brings into a model."""

from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import ValidationError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.features import FeatureSpec
from milscope.schemas.mistakes import describe_option
from milscope.schemas.model_card import ModelCard
from milscope.storage.model_files import is_archive, read_archive
from milscope_models.checkpoints import import_checkpoint
from milscope_models.encoders.known import licence_limit
from milscope_models.encoders.loading import load_encoder, resolve_encoder
from milscope_models.slide_model import SlideModel

# The ACMIL authors prepare tiles in this one way, whichever the encoder.
AUTHORS_TILE_PX = 224
AUTHORS_PREPARATION = {
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
    "resize_filter": "bilinear",
}


@dataclass(frozen=True)
class ImportRequest:
    name: str | None = None
    encoder: str | None = None
    tile_um: float | None = None
    tile_px: int | None = None
    classes: list[str] | None = None
    negative_class: str | None = None


def read_model(source: Path, request: ImportRequest) -> SlideModel:
    if source.is_dir():
        return _resettled(SlideModel.load(source), request)
    if is_archive(source):
        return _resettled(SlideModel.from_files(*read_archive(source)), request)
    return _from_checkpoint(source, request)


def _resettled(model: SlideModel, request: ImportRequest) -> SlideModel:
    """The model under its name on this machine, and with its encoder's place here."""
    if request.tile_um or request.tile_px or request.classes or request.negative_class:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            "An exported model records its tiles and classes. Leave those options out.",
        )
    features = model.card.features
    if request.encoder:
        found = resolve_encoder(request.encoder)
        if features.encoder.weights_sha256 not in (None, found.weights_sha256):
            raise MilscopeError(
                ErrorCode.FEATURES_MISMATCH,
                f"{request.encoder} does not have the weights of {features.encoder.name}, which this model "
                "was made with. Name a copy of that encoder.",
            )
        encoder = features.encoder.model_copy(update={"name": found.name})
        features = features.model_copy(update={"encoder": encoder})
    return model.with_card(name=request.name or model.card.name, features=features)


def _from_checkpoint(source: Path, request: ImportRequest) -> SlideModel:
    if not (request.name and request.encoder and request.tile_um and request.classes):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"{source.name} is not a whole file from `milscope models export`. If it is an ACMIL checkpoint, "
            "give all of `name`, `encoder`, `tile_um` and `classes`.",
        )
    encoder = resolve_encoder(request.encoder).model_copy(update=AUTHORS_PREPARATION)
    try:
        features = FeatureSpec(
            encoder=encoder, tile_um=request.tile_um, tile_px=request.tile_px or AUTHORS_TILE_PX
        )
        card = ModelCard(
            name=request.name,
            description=f"An ACMIL checkpoint, imported from {source.name}.",
            limitations=[
                "For research, not for diagnosis.",
                "milscope does not know what it was trained on.",
                *filter(None, [licence_limit(encoder, request.encoder)]),
            ],
            classes=request.classes,
            negative_class=request.negative_class,
            features=features,
        )
    except ValidationError as error:
        message = describe_option(error.errors()[0], "`classes`")
        raise MilscopeError(ErrorCode.INVALID_INPUT, message) from error
    model = import_checkpoint(source, card)
    _check_width(model)
    return model


def _check_width(model: SlideModel) -> None:
    features, expected = model.card.features, model.card.feature_width
    tile = torch.zeros(1, features.tile_px, features.tile_px, 3, dtype=torch.uint8)
    if (width := load_encoder(features.encoder, features.tile_px)(tile).shape[1]) != expected:
        raise MilscopeError(
            ErrorCode.FEATURES_MISMATCH,
            f"The checkpoint takes {expected} features a tile, but {features.encoder.name} gives {width}. "
            "Name the encoder that it was trained with.",
        )
