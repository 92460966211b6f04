"""How `train` and `embed` turn slides into features, unless told otherwise."""

from milscope.schemas.features import FeatureSpec
from milscope_models.encoders.catalog import DEFAULT_ENCODER
from milscope_models.encoders.loading import resolve_encoder, training_pooling
from milscope_worker.feature_files.declared import Declared

# The ACMIL paper's tiles: 256 px at 20x, resized for the encoder.
DEFAULT_TILE_UM = 128.0
DEFAULT_TILE_PX = 224


def spec_for_slides(declared: Declared, tile_px: int | None) -> FeatureSpec:
    name = declared.encoder or DEFAULT_ENCODER
    return FeatureSpec(
        encoder=resolve_encoder(name, declared.pooling or training_pooling(name)),
        tile_um=declared.tile_um or DEFAULT_TILE_UM,
        tile_px=tile_px or DEFAULT_TILE_PX,
    )
