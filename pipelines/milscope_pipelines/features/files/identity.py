"""What a feature file was computed with, and whether that is what a model needs."""

from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.feature_options import DEFAULT_TILE_PX, FeatureOptions, is_same_tile_size
from milscope.schemas.features import EncoderSpec, FeatureSpec
from milscope.schemas.pooling import Pooling
from milscope_models.encoders.known import KNOWN_ENCODERS, find_in_features, usual_name
from milscope_models.encoders.loading import describe_encoder, resolve_encoder
from milscope_pipelines.features.files.layouts import STAMP_HASH, Recorded

VIRCHOW_PATCH_PX = 14
VIRCHOW_OTHER_TOKENS = (1, 5)  # the class token, and in Virchow2 four registers


def identify(recorded: Recorded, declared: FeatureOptions) -> FeatureSpec:
    """Combine what the file records with what the user declares, which may not contradict it."""
    name, pooling = _recorded_encoder(recorded)
    own = recorded.origin.features if recorded.origin else None
    typed = None if declared.encoder == recorded.encoder_as_written else declared.encoder
    typed_pooling = declared.pooling or usual_name(typed or "")[1]
    if name and typed and _key(name) not in map(_key, typed.split("=")):
        raise _contradiction("`encoder`", name)
    if pooling and typed_pooling not in (None, pooling):
        raise _contradiction("`pooling`" if declared.pooling else "`encoder`", f"{pooling} pooling")
    if recorded.tile_um and declared.tile_um and not is_same_tile_size(recorded.tile_um, declared.tile_um):
        raise _contradiction("`tile_um`", f"{recorded.tile_um:g}")
    if own and declared.tile_px not in (None, own.tile_px):
        raise _contradiction("`tile_px`", own.tile_px)
    if own:
        _check_not_token_slices(own, recorded.shape[1])
        return own
    name, tile_um = typed or name, recorded.tile_um or declared.tile_um
    lacks_size = not tile_um and recorded.corners is not None and recorded.tool != "features"
    if not name or lacks_size:
        wanted = ([] if name else ["`encoder`"]) + (["`tile_um`"] if lacks_size else [])
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"This file does not record all that its features were computed with. "
            f"Declare {' and '.join(wanted)}."
            + ("" if name else " Any label names an encoder that milscope does not know."),
        )
    encoder = _encoder(name, pooling or typed_pooling, recorded, may_download=tile_um is not None)
    tile_px = declared.tile_px or (DEFAULT_TILE_PX if tile_um else 0)
    return FeatureSpec(encoder=encoder, tile_um=tile_um, tile_px=tile_px)


def check_alike(
    recorded: Recorded, found: FeatureSpec, declared: FeatureOptions, needed: FeatureSpec, needed_width: int
) -> None:
    ours, theirs = needed.encoder, found.encoder
    # A stored model may name its encoder as STAMP did, hash and all.
    our_name = STAMP_HASH.sub("", ours.name) if recorded.tool == "STAMP" else ours.name
    differences = []
    if ours.weights_sha256 and theirs.weights_sha256:
        if ours.weights_sha256 != theirs.weights_sha256:
            differences.append(f"their encoder is {_with_digest(theirs)}, not {_with_digest(ours)}")
    elif _key(our_name) != _key(theirs.name):
        differences.append(f"their encoder is {theirs.name}, not {ours.name}")
    if (
        not differences
        and _is_described(ours)
        and _is_described(theirs)
        and (ours.mean, ours.std) != (theirs.mean, theirs.std)
    ):
        differences.append(f"their tiles were normalised with the mean {theirs.mean}, not {ours.mean}")
    # A card from release 0.1 that names a folder does not show whether its features were cropped.
    may_be_cropped = ours.crop is None and Path(ours.name).is_absolute() and not recorded.origin
    if not differences and _is_described(ours) and ours.crop != theirs.crop and not may_be_cropped:
        differences.append(f"their encoder saw {_seen(theirs)} of each tile, not {_seen(ours)}")
    # A model from before its encoder had a short name holds only that label, and a default for the pooling.
    has_old_label = "/" not in ours.name and find_in_features(ours.name) is not None
    if ours.pooling != theirs.pooling and not has_old_label:
        differences.append(f"their pooling is {theirs.pooling}, not {ours.pooling}")
    if found.tile_um and needed.tile_um and not is_same_tile_size(found.tile_um, needed.tile_um):
        differences.append(f"their tiles are {found.tile_um:g} µm wide, not {needed.tile_um:g}")
    if (recorded.origin or declared.tile_px) and needed.tile_px not in (0, found.tile_px):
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
    if recorded.encoder is None:
        return None, None
    name, pooling = usual_name(recorded.encoder)
    known = find_in_features(name)
    is_final = known is not None and known.pooling == "final" and not known.token_width
    return name, recorded.pooling or pooling or ("final" if is_final else None)


def _encoder(name: str, pooling: Pooling | None, recorded: Recorded, may_download: bool) -> EncoderSpec:
    """A well-known encoder is described without its weights, which may be gated or gigabytes."""
    known = find_in_features(name.partition("=")[0])
    if known and known.token_width:
        by_width: dict[int, Pooling] = {known.token_width: "final", 2 * known.token_width: "class_and_mean"}
        pooling = pooling or by_width.get(recorded.shape[1])
    is_on_disk = name.startswith(("/", "./", "../", "~")) or "=" in name
    if is_on_disk or (may_download and known is None and "/" in name):
        encoder = resolve_encoder(name, pooling)
    else:
        encoder = describe_encoder(name, pooling)
    if recorded.tool != "ACMIL":
        return encoder.model_copy(update={"crop": known.makers_crop if known else None})
    if encoder.weights_sha256:
        return encoder
    # ACMIL's code prepares every encoder's input as for ImageNet.
    imagenet = describe_encoder("resnet18").model_dump(include={"mean", "std", "resize_filter"})
    return encoder.model_copy(update=imagenet)


def _check_not_token_slices(spec: FeatureSpec, width: int) -> None:
    """Refuse what release 0.1 wrote for Virchow with final pooling: as many values as a tile has tokens."""
    patch_tokens = (spec.tile_px // VIRCHOW_PATCH_PX) ** 2
    is_virchow = spec.encoder.arguments == KNOWN_ENCODERS["virchow"].arguments
    if is_virchow and spec.encoder.pooling == "final" and width - patch_tokens in VIRCHOW_OTHER_TOKENS:
        raise MilscopeError(
            ErrorCode.FEATURES_MISMATCH,
            "milscope 0.1 computed these Virchow features wrongly. Embed the slide again.",
        )


def _is_described(encoder: EncoderSpec) -> bool:
    """Whether its normalisation is known. That of a mere label is only a default."""
    return bool(encoder.weights_sha256) or (
        "/" in encoder.name and find_in_features(encoder.name) is not None
    )


def _key(name: str) -> str:
    """The same for a short name, its hub repository and a folder that the hub's client made of it."""
    known = find_in_features(name)
    return Path(known.repository if known else usual_name(name)[0]).name.casefold()


def _seen(encoder: EncoderSpec) -> str:
    return f"the middle {encoder.crop:.1%}" if encoder.crop else "all"


def _with_digest(encoder: EncoderSpec) -> str:
    return f"{encoder.name} (weights {(encoder.weights_sha256 or '')[:8]})"


def _contradiction(option: str, recorded: object) -> MilscopeError:
    return MilscopeError(
        ErrorCode.FEATURES_MISMATCH,
        f"The file records {recorded}, which {option} contradicts. Leave out {option}.",
    )
