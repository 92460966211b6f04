"""How `train` and `embed` turn slides into features, unless told otherwise."""

from collections.abc import Sequence
from pathlib import Path

from milscope.cohorts.patch_folders import tile_um_for
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.feature_options import DEFAULT_TILE_PX, FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope_models.encoders.known import DEFAULT_ENCODER
from milscope_models.encoders.loading import resolve_encoder, training_pooling


def spec_for_slides(
    declared: FeatureOptions, inputs: Sequence[tuple[Path, FeatureOptions]] = ()
) -> FeatureSpec:
    """Of the `inputs`, each with its own pixel size, patches set the tile size."""
    if declared.step_um:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, "milscope's own tiles never overlap. Leave out `step_um`."
        )
    name = declared.encoder or DEFAULT_ENCODER
    return FeatureSpec(
        encoder=resolve_encoder(name, declared.pooling or training_pooling(name)),
        tile_um=declared.tile_um or tile_um_for(inputs),
        tile_px=declared.tile_px or DEFAULT_TILE_PX,
    )
