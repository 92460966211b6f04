"""A model's two files, and the zip archive that carries them to another machine."""

import json
import zipfile
import zlib
from pathlib import Path

import safetensors.numpy
from pydantic import ValidationError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.model_card import MODEL_FORMAT_VERSION, ModelCard
from milscope.storage.atomic import atomic_file

CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
ENCODER_TENSOR = "encoder"  # among the weights: the bytes of a compact encoder's own safetensors file
ARCHIVE_SUFFIX = ".milscope"
MAX_ARCHIVE_BYTES = 2**30


def parse_card(text: bytes) -> ModelCard:
    try:
        version = json.loads(text)["format_version"]
        if version > MODEL_FORMAT_VERSION:
            raise MilscopeError(
                ErrorCode.NEWER_FORMAT, f"This model has the newer format {version}. Upgrade milscope."
            )
        return ModelCard.model_validate_json(text)
    except (ValueError, TypeError, KeyError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "not a model card"
        raise MilscopeError(
            ErrorCode.INVALID_MODEL, f"The model's {CARD_FILE} is damaged ({cause}). Import the model again."
        ) from error


def with_held_encoder(card: ModelCard, weights: bytes) -> ModelCard:
    """Return the card with any compact encoder that is among the model's weights held in its spec."""
    encoder = card.features.encoder
    if not encoder.is_compact:
        return card
    try:
        stored = safetensors.numpy.load(weights).get(ENCODER_TENSOR)
        held = encoder if stored is None else encoder.holding(stored.tobytes())
        if held != encoder:
            raise ValueError("the digests differ")
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        raise MilscopeError(
            ErrorCode.INVALID_MODEL,
            f"The encoder of {card.name!r} is not the one its card describes. Import the model again.",
        ) from error
    return card.model_copy(update={"features": card.features.model_copy(update={"encoder": held})})


def write_archive(folder: Path, path: Path) -> None:
    with atomic_file(path) as partial, zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
        for name in (CARD_FILE, WEIGHTS_FILE):
            archive.write(folder / name, name)


def is_archive(path: Path) -> bool:
    """A PyTorch checkpoint is a zip archive too, but holds no card."""
    try:
        with zipfile.ZipFile(path) as archive:
            return CARD_FILE in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read_archive(path: Path) -> tuple[bytes, bytes]:
    """The card and the weights."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise MilscopeError(
                    ErrorCode.TOO_LARGE, f"{path.name} holds over 1 GiB, which no model does."
                )
            return archive.read(CARD_FILE), archive.read(WEIGHTS_FILE)
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError) as error:
        raise MilscopeError(
            ErrorCode.INVALID_MODEL, f"{path.name} is damaged. Copy or export the model again."
        ) from error
