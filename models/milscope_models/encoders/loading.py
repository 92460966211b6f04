"""Turns an encoder's name into its identity, and its identity into a module.

timm is imported only to build a module: it takes seconds, and a compiled encoder does not need it.
"""

import json
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.features import EncoderSpec
from milscope.schemas.pooling import Pooling
from milscope_models.compact.network import load_network
from milscope_models.encoders.files import CONFIG_NAME, EncoderFiles, find_files
from milscope_models.encoders.known import KNOWN_ENCODERS, KnownEncoder, find_known, usual_name
from milscope_models.encoders.pooling import TileEncoder


def resolve_encoder(name: str, pooling: Pooling | None = None) -> EncoderSpec:
    """`name` is a short name, a timm or hub name, a folder, or SHORT_NAME=FOLDER."""
    source, known = _source_of(name)
    files = find_files(source)
    return _spec(source, known or _described_by_config(source, files), pooling, files.weights_sha256())


def describe_encoder(name: str, pooling: Pooling | None = None) -> EncoderSpec:
    """The encoder that another tool used, without its weights. A name unknown here is kept as it is."""
    known = find_known(name) or find_known(f"timm/{name}") or KnownEncoder(usual_name(name)[0], "unknown")
    return _spec(known.repository, known, pooling, weights_sha256=None)


def training_pooling(name: str) -> Pooling:
    """A ResNet's last stage is specialised to its own classes: earlier ones say more about tissue."""
    from timm.models import is_model_in_modules

    spec = resolve_encoder(name)
    is_resnet = is_model_in_modules(_read_config(find_files(spec.name))["architecture"], ["resnet"])
    return "last_three_stages" if is_resnet else spec.pooling


def verified_files(spec: EncoderSpec) -> EncoderFiles:
    """The encoder's files, if they hold the weights that the model was made with."""
    files = find_files(spec.name)
    if spec.weights_sha256 not in (None, files.weights_sha256()):
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            f"{files.weights} does not hold the weights that the model was made with "
            f"(SHA-256 {spec.weights_sha256}). Restore that file, or train the model again.",
        )
    return files


def load_encoder(spec: EncoderSpec, tile_px: int) -> TileEncoder:
    if spec.is_compact:
        network = load_network(_held_weights(spec), tile_px)
        return TileEncoder(network, spec, tile_px).eval().requires_grad_(False)

    import timm

    files = verified_files(spec)
    try:
        backbone: Any = timm.create_model(
            f"local-dir:{files.folder}", pretrained=True, num_classes=0, **constructor_arguments(spec)
        )
        if hasattr(backbone, "set_input_size"):
            backbone.set_input_size((tile_px, tile_px))
        encoder = TileEncoder(backbone, spec, tile_px).eval().requires_grad_(False)
        shape = tuple(encoder(torch.zeros(1, tile_px, tile_px, 3, dtype=torch.uint8)).shape)
        if len(shape) != 2 or shape[0] != 1:
            raise ValueError(f"one tile gives an array of shape {shape}, not one row of features")
    except (EOFError, SafetensorError, UnpicklingError) as error:
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            f"{files.weights} is cut short or holds no weights. Delete it, and download or copy it again.",
        ) from error
    except (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            f"timm cannot run {spec.name} on {tile_px} px tiles with {spec.pooling} pooling: {error}. "
            "Try its own input size. If the folder holds an encoder with a short name, give it as "
            "SHORT_NAME=FOLDER.",
        ) from error
    return encoder


def constructor_arguments(spec: EncoderSpec) -> dict[str, Any]:
    """A card is JSON, so it gives a layer's class by its name."""
    from timm import layers

    return {
        key: getattr(layers, value) if key == "mlp_layer" else value for key, value in spec.arguments.items()
    }


def _held_weights(spec: EncoderSpec) -> bytes:
    if not spec.held_weights:
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            "This model learned from the feature files of another model's compact encoder, and does not hold "
            "that encoder. Embed the slide with the other model, and give this one the feature file.",
        )
    return spec.held_weights


def _spec(
    source: str, known: KnownEncoder, pooling: Pooling | None, weights_sha256: str | None
) -> EncoderSpec:
    return EncoderSpec(
        name=source,
        arguments=known.arguments,
        pooling=pooling or known.pooling,
        mean=known.mean,
        std=known.std,
        resize_filter=known.resize_filter,
        weights_sha256=weights_sha256,
    )


def _source_of(name: str) -> tuple[str, KnownEncoder | None]:
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    short_name, _, folder = name.partition("=")
    is_own_folder = short_name.lower() not in KNOWN_ENCODERS and not folder and Path(name).is_dir()
    if not is_own_folder and (known := find_known(short_name)):
        return (str(Path(folder).expanduser().resolve()) if folder else known.repository), known
    if name.startswith((".", "/", "~")) or Path(name).is_dir():
        return str(Path(name).expanduser().resolve()), None
    repository = name if "/" in name else f"timm/{name}"
    return repository, find_known(repository)


def _described_by_config(source: str, files: EncoderFiles) -> KnownEncoder:
    config = _read_config(files)
    published = config.get("pretrained_cfg", config)
    return KnownEncoder(
        source,
        licence=published.get("license", "unknown"),
        mean=published.get("mean", KnownEncoder.mean),
        std=published.get("std", KnownEncoder.std),
        resize_filter="bilinear" if published.get("interpolation") == "bilinear" else "bicubic",
    )


def _read_config(files: EncoderFiles) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads((files.folder / CONFIG_NAME).read_bytes())
    except ValueError:
        config = {}
    if "architecture" not in config:
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            f"{files.folder / CONFIG_NAME} names no timm architecture. Choose this encoder's timm release.",
        )
    return config
