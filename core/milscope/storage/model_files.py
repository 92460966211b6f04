"""A model's two files, and the zip archive that carries them to another machine."""

import hashlib
import json
import zipfile
import zlib
from pathlib import Path

import safetensors.numpy
from pydantic import ValidationError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.mistakes import describe_mistake
from milscope.schemas.model_card import MODEL_FORMAT_VERSION, ModelCard
from milscope.storage.atomic import atomic_file

CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
ENCODER_TENSOR = "encoder"  # among the weights: the bytes of a compact encoder's own safetensors file
ARCHIVE_SUFFIX = ".milscope"
ARCHIVE_START = b"PK"  # as every zip archive starts
MAX_ARCHIVE_BYTES = 2**30
_MAX_CARD_BYTES = 2**26  # room for the digests of 200,000 slides
# An export is not compressed at all, and zipping one again makes it a third as large at best.
_MAX_EXPANSION = 10


def parse_card(text: bytes) -> ModelCard:
    try:
        version = json.loads(text)["format_version"]
        if version > MODEL_FORMAT_VERSION:
            raise MilscopeError(
                ErrorCode.NEWER_FORMAT, f"This model has the newer format {version}. Upgrade milscope."
            )
        return ModelCard.model_validate_json(text)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = "It is not a model card."
        if isinstance(error, ValidationError):
            mistake = error.errors()[0]
            field = ".".join(map(str, mistake["loc"]))[:100]
            cause = describe_mistake(mistake, f"Its field {field}" if field else "The card")
        raise MilscopeError(
            ErrorCode.INVALID_MODEL, f"The model's {CARD_FILE} is damaged. {cause} Import the model again."
        ) from error


def check_weights(card: ModelCard, weights: bytes) -> None:
    """Raise unless these are the card's weights, as far as can be told without building its networks."""
    try:
        if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
            raise ValueError("the digests differ")
        tensors = dict(safetensors.deserialize(weights))
        if not card.heads or tensors["standardise.mean"]["shape"] != [card.feature_width]:
            raise ValueError("the card is another network's")
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        raise wrong_weights(card) from error


def wrong_weights(card: ModelCard) -> MilscopeError:
    return MilscopeError(
        ErrorCode.INVALID_MODEL,
        f"The weights of {card.name!r} are not those its card describes. Export and import the model again.",
    )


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


def write_archive(folder: Path, path: Path, *, outcomes: bool) -> None:
    card = json.loads((folder / CARD_FILE).read_bytes())  # not parsed, so that it keeps its format
    if card.get("training_data") and not outcomes:
        card["training_data"].pop("labels", None)
    with atomic_file(path) as partial, zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
        archive.writestr(
            zipfile.ZipInfo.from_file(folder / CARD_FILE, CARD_FILE, strict_timestamps=False),
            json.dumps(card, indent=2),
        )
        archive.write(folder / WEIGHTS_FILE, WEIGHTS_FILE)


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
            card, weights = archive.getinfo(CARD_FILE), archive.getinfo(WEIGHTS_FILE)
            if card.file_size > _MAX_CARD_BYTES or card.file_size + weights.file_size > MAX_ARCHIVE_BYTES:
                raise MilscopeError(
                    ErrorCode.TOO_LARGE,
                    f"{path.name} holds over 1 GiB, or a card of over 64 MiB, which no model does.",
                )
            if card.file_size + weights.file_size > _MAX_EXPANSION * path.stat().st_size:
                raise MilscopeError(
                    ErrorCode.TOO_LARGE,
                    f"{path.name} would unpack to over {_MAX_EXPANSION} times its size, which no model does. "
                    "Export the model again.",
                )
            return _read_member(archive, card), _read_member(archive, weights)
    except KeyError as error:
        raise MilscopeError(
            ErrorCode.INVALID_MODEL,
            f"{path.name} is not an exported model, which holds {CARD_FILE} and {WEIGHTS_FILE}.",
        ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise MilscopeError(
            ErrorCode.INVALID_MODEL, f"{path.name} is damaged. Copy or export the model again."
        ) from error


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unpack no more than the member's stated size. zipfile can promise that for these two methods only."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("an unusual compression")
    with archive.open(member) as file:
        return file.read(member.file_size)
