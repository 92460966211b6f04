"""Turns an encoder's name into its identity, and its identity into a module.

timm and transformers are imported only to build a module: that takes seconds, and a compiled encoder
needs neither.
"""

import json
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.features import EncoderSpec
from milscope.schemas.pooling import Pooling
from milscope_models.compact.network import load_network
from milscope_models.encoders.files import (
    CONFIG_NAME,
    PREPROCESSOR_NAME,
    EncoderFiles,
    find_files,
    find_preprocessor,
)
from milscope_models.encoders.known import (
    KNOWN_ENCODERS,
    KnownEncoder,
    find_in_features,
    find_known,
    usual_name,
)
from milscope_models.encoders.pooling import TileEncoder
from milscope_models.encoders.transformers_format import check_is_supported, load_backbone


def resolve_encoder(name: str, pooling: Pooling | None = None) -> EncoderSpec:
    """`name` is a short name, a timm or hub name, a folder, or SHORT_NAME=FOLDER."""
    source, known = _source_of(name)
    files = find_files(source)
    return _spec(source, known or _described_by_config(source, files), pooling, files.weights_sha256())


def describe_encoder(name: str, pooling: Pooling | None = None) -> EncoderSpec:
    """The encoder that another tool used, without its weights. A name unknown here is kept as it is."""
    known = (
        find_in_features(name) or find_known(f"timm/{name}") or KnownEncoder(usual_name(name)[0], "unknown")
    )
    return _spec(known.repository, known, pooling, weights_sha256=None)


def training_pooling(name: str) -> Pooling:
    """The pooling to train with. A ResNet's earlier stages say more about tissue than its last alone."""
    spec = resolve_encoder(name)
    config = _read_config(spec.name, find_files(spec.name))
    if "architecture" in config:
        from timm.models import is_model_in_modules

        is_resnet = is_model_in_modules(config["architecture"], ["resnet"])
    else:
        is_resnet = config["model_type"] == "resnet"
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

    files = verified_files(spec)
    config = _read_config(spec.name, files)
    try:
        if "architecture" in config:
            backbone = _timm_backbone(spec, files, tile_px)
        else:
            backbone = load_backbone(spec.name, config, files.weights)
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
            f"{spec.name} cannot be run on {tile_px} px tiles with {spec.pooling} pooling: {error}. "
            "Try its own input size. If the folder holds an encoder with a short name, give it as "
            "SHORT_NAME=FOLDER.",
        ) from error
    return encoder


def _timm_backbone(spec: EncoderSpec, files: EncoderFiles, tile_px: int) -> Any:
    import timm

    backbone: Any = timm.create_model(
        f"local-dir:{files.folder}", pretrained=True, num_classes=0, **constructor_arguments(spec)
    )
    if hasattr(backbone, "set_input_size"):
        backbone.set_input_size((tile_px, tile_px))
    return backbone


def constructor_arguments(spec: EncoderSpec) -> dict[str, Any]:
    """The arguments for timm. A card is JSON, so it gives a layer's class by its name."""
    from timm import layers

    from milscope_models.encoders.convolutional_stem import ConvolutionalStem

    classes = {**vars(layers), "ConvolutionalStem": ConvolutionalStem}
    return {
        key: classes[value] if key in ("embed_layer", "mlp_layer") else value
        for key, value in spec.arguments.items()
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
    config = _read_config(source, files)
    if "architecture" not in config:
        return _described_by_preprocessor(source, files)
    published = config.get("pretrained_cfg", config)
    return KnownEncoder(
        source,
        licence=published.get("license", "unknown"),
        mean=published.get("mean", KnownEncoder.mean),
        std=published.get("std", KnownEncoder.std),
        resize_filter="bilinear" if published.get("interpolation") == "bilinear" else "bicubic",
    )


def _described_by_preprocessor(source: str, files: EncoderFiles) -> KnownEncoder:
    path = find_preprocessor(source, files)
    published = _read_json(path) if path else {}
    is_normalised = published.get("do_normalize", True)
    # milscope's mean and deviation are for pixel values from 0 to 1.
    scale = 255 * (published.get("rescale_factor", 1 / 255) if published.get("do_rescale", True) else 1)
    try:
        mean, std = (
            tuple((np.broadcast_to(published[key] if is_normalised else plain, 3) / scale).round(9).tolist())
            for key, plain in (("image_mean", 0), ("image_std", 1))
        )
    except (KeyError, TypeError, ValueError) as error:
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            f"{source} does not say how to normalise its input. Give a folder with its files and a "
            f"{PREPROCESSOR_NAME} that has image_mean and image_std. If it is an encoder with a short "
            "name, give it as SHORT_NAME=FOLDER.",
        ) from error
    is_bilinear = published.get("resample", Image.Resampling.BILINEAR) == Image.Resampling.BILINEAR
    return KnownEncoder(
        source, "unknown", mean=mean, std=std, resize_filter="bilinear" if is_bilinear else "bicubic"
    )


def _read_config(name: str, files: EncoderFiles) -> dict[str, Any]:
    """Return timm's configuration, which has "architecture", or that of transformers."""
    config = _read_json(files.folder / CONFIG_NAME)
    if "architecture" in config:
        return config
    if "model_type" not in config:
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            f"{files.folder / CONFIG_NAME} is in neither timm's format nor that of transformers. "
            "Choose a release of this encoder for one of those libraries.",
        )
    check_is_supported(name, config)
    return config


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}
