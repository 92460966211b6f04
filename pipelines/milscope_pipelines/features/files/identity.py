"""What a feature file was computed with, and whether that is what a model needs."""

import math
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.feature_options import DEFAULT_TILE_PX, FeatureOptions
from milscope.schemas.features import EncoderSpec, FeatureSpec
from milscope.schemas.pooling import Pooling
from milscope_models.encoders.known import find_known
from milscope_models.encoders.loading import describe_encoder, resolve_encoder
from milscope_pipelines.features.files.layouts import Recorded, Tool

# 256 px at 20x is 128 µm by convention, and 124 µm on CAMELYON16's scanner. 224 px (112 µm) is another size.
TILE_SIZE_TOLERANCE = 0.05

# Where another tool's name is not milscope's short name, or stands for another pooling.
ALIASES: dict[Tool, dict[str, tuple[str, Pooling]]] = {
    "TRIDENT": {
        "uni_v1": ("uni", "final"),
        "uni_v2": ("uni2-h", "final"),
        "hoptimus0": ("h-optimus-0", "final"),
        "hoptimus1": ("h-optimus-1", "final"),
        "virchow2-cls": ("virchow2", "final"),
        "resnet50": ("resnet50_trunc", "final"),  # cut after its third stage, as CLAM's is
    },
    "STAMP": {
        "uni2": ("uni2-h", "final"),
        "virchow": ("virchow", "final"),
        "virchow2": ("virchow2", "final"),
        "virchow-full": ("virchow", "class_and_mean"),
        "conch": ("conch_v1", "final"),
        "conch1_5": ("conch_v15", "final"),
    },
}


def identify(recorded: Recorded, declared: FeatureOptions) -> FeatureSpec:
    """The user's word fills in what the file does not record, and may not contradict what it does."""
    name, pooling = _recorded_encoder(recorded)
    own = recorded.origin.features if recorded.origin else None
    if name and declared.encoder and _key(name) not in map(_key, declared.encoder.split("=")):
        raise _contradiction("`encoder`", name)
    if pooling and declared.pooling not in (None, pooling):
        raise _contradiction("`pooling`", pooling)
    if recorded.tile_um and declared.tile_um and not _same_size(recorded.tile_um, declared.tile_um):
        raise _contradiction("`tile_um`", f"{recorded.tile_um:g}")
    if own and declared.tile_px not in (None, own.tile_px):
        raise _contradiction("`tile_px`", own.tile_px)
    if own:
        return own
    name, tile_um = declared.encoder or name, recorded.tile_um or declared.tile_um
    if not name or not tile_um:
        wanted = ([] if name else ["`encoder`"]) + ([] if tile_um else ["`tile_um`"])
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"This {recorded.tool} file does not record all that its features were computed with. "
            f"Declare {' and '.join(wanted)}.",
        )
    encoder = _encoder(name, pooling or declared.pooling, recorded.tool)
    return FeatureSpec(encoder=encoder, tile_um=tile_um, tile_px=declared.tile_px or DEFAULT_TILE_PX)


def check_alike(recorded: Recorded, declared: FeatureOptions, needed: FeatureSpec, needed_width: int) -> None:
    found = identify(recorded, declared)
    ours, theirs = needed.encoder, found.encoder
    differences = []
    if ours.weights_sha256 and theirs.weights_sha256:
        if ours.weights_sha256 != theirs.weights_sha256:
            differences.append(f"their encoder is {_with_digest(theirs)}, not {_with_digest(ours)}")
    elif _key(ours.name) != _key(theirs.name):
        differences.append(f"their encoder is {theirs.name}, not {ours.name}")
    if not differences and (ours.mean, ours.std) != (theirs.mean, theirs.std):
        differences.append(f"their tiles were normalised with the mean {theirs.mean}, not {ours.mean}")
    if ours.pooling != theirs.pooling:
        differences.append(f"their pooling is {theirs.pooling}, not {ours.pooling}")
    if not _same_size(found.tile_um, needed.tile_um):
        differences.append(f"their tiles are {found.tile_um:g} µm wide, not {needed.tile_um:g}")
    if (recorded.origin or declared.tile_px) and found.tile_px != needed.tile_px:
        differences.append(f"their encoder's input is {found.tile_px} px, not {needed.tile_px}")
    if recorded.shape[1] != needed_width:
        differences.append(f"they have {recorded.shape[1]} values a tile, not {needed_width}")
    if differences:
        raise MilscopeError(
            ErrorCode.FEATURES_MISMATCH,
            f"These features are not the model's kind: {'; '.join(differences)}. "
            "Give the slide itself, or use a model trained on such features.",
        )


def _recorded_encoder(recorded: Recorded) -> tuple[str | None, Pooling | None]:
    if recorded.origin:
        return recorded.origin.features.encoder.name, recorded.origin.features.encoder.pooling
    return ALIASES.get(recorded.tool, {}).get(recorded.encoder or "", (recorded.encoder, None))


def _encoder(name: str, pooling: Pooling | None, tool: Tool) -> EncoderSpec:
    """A well-known encoder is described without its weights, which may be gated or gigabytes."""
    if find_known(name) is None and ("/" in name or "=" in name):
        return resolve_encoder(name, pooling)
    encoder = describe_encoder(name, pooling)
    if tool != "ACMIL":
        return encoder
    # ACMIL's code prepares every encoder's input as for ImageNet.
    imagenet = describe_encoder("resnet18").model_dump(include={"mean", "std", "resize_filter"})
    return encoder.model_copy(update=imagenet)


def _key(name: str) -> str:
    """The same for a short name, its hub repository and a folder that the hub's client made of it."""
    known = find_known(name)
    return Path(known.repository if known else name).name.casefold()


def _with_digest(encoder: EncoderSpec) -> str:
    return f"{encoder.name} (weights {(encoder.weights_sha256 or '')[:8]})"


def _same_size(one_um: float, other_um: float) -> bool:
    return math.isclose(one_um, other_um, rel_tol=TILE_SIZE_TOLERANCE)


def _contradiction(option: str, recorded: object) -> MilscopeError:
    return MilscopeError(
        ErrorCode.FEATURES_MISMATCH,
        f"The file records {recorded}, which {option} contradicts. Leave out {option}.",
    )
