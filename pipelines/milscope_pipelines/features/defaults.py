"""How `train` and `embed` turn slides into features, unless told otherwise."""

from collections.abc import Sequence
from pathlib import Path

from milscope.cohorts.patch_folders import tile_um_for
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.feature_options import DEFAULT_TILE_PX, DEFAULT_TILE_UM, FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.settings import Settings
from milscope.storage.model_store import ModelStore
from milscope_models.encoders.files import CONFIG_NAME
from milscope_models.encoders.known import DEFAULT_ENCODER, find_known
from milscope_models.encoders.loading import resolve_encoder, training_pooling

# Slides and folders of patches, each with its own pixel size. Patches set the tile size.
Inputs = Sequence[tuple[Path, FeatureOptions]]


def spec_for_slides(declared: FeatureOptions, inputs: Inputs = ()) -> FeatureSpec:
    if declared.step_um:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, "milscope's own tiles never overlap. Leave out `step_um`."
        )
    name, owner = declared.encoder or DEFAULT_ENCODER, encoder_owner(declared)
    tile_um, tile_px = tile_sizes(declared, inputs, owner)
    if owner is None:
        encoder = resolve_encoder(name, declared.pooling or training_pooling(name))
    elif declared.pooling not in (None, owner.features.encoder.pooling) or tile_px != owner.features.tile_px:
        message = (
            f"The encoder of {name} has its own input size and pooling. Leave out `tile_px` and `pooling`."
        )
        raise MilscopeError(ErrorCode.INVALID_INPUT, message)
    else:
        encoder = owner.features.encoder
    return FeatureSpec(encoder=encoder, tile_um=tile_um, tile_px=tile_px)


def tile_sizes(declared: FeatureOptions, inputs: Inputs, owner: ModelCard | None) -> tuple[float | None, int]:
    """Return a tile's side on the glass and in pixels. By default they are those of the encoder's `owner`."""
    usual_um = (owner.features.tile_um if owner else None) or DEFAULT_TILE_UM
    usual_px = owner.features.tile_px if owner else DEFAULT_TILE_PX
    return declared.tile_um or tile_um_for(inputs, usual_um), declared.tile_px or usual_px


def encoder_owner(declared: FeatureOptions) -> ModelCard | None:
    """Return the installed model with a compact encoder that `encoder` names, if there is one."""
    name, store = declared.encoder, ModelStore.of(Settings())
    if name is None or name not in store.names() or find_known(name) or (Path(name) / CONFIG_NAME).is_file():
        return None
    features = store.features(name)
    return store.card(name).model_copy(update={"features": features}) if features.encoder.is_compact else None
