"""Finds an encoder's configuration and weights: in a folder, in the hub's cache, or on the hub."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import huggingface_hub as hub  # its parts are imported on first use, and a compact encoder needs none

from milscope.errors import ErrorCode, MilscopeError
from milscope.storage.atomic import naming_a_full_disk
from milscope_models.encoders.known import KNOWN_ENCODERS, find_known

CONFIG_NAME = "config.json"
PREPROCESSOR_NAME = "preprocessor_config.json"  # of the transformers format
WEIGHTS_NAMES = ("model.safetensors", "pytorch_model.bin")  # in timm's order of preference


@dataclass(frozen=True)
class EncoderFiles:
    folder: Path
    weights: Path

    def weights_sha256(self) -> str:
        status = self.weights.stat()
        return _sha256(self.weights, status.st_size, status.st_mtime_ns)


def find_files(name: str) -> EncoderFiles:
    """`name` is an absolute folder or a hub repository. The hub is asked only for what is not cached."""
    if Path(name).is_absolute():
        if files := _files_in(Path(name)):
            return files
        raise MilscopeError(
            ErrorCode.ENCODER_UNAVAILABLE,
            f"{name} holds no encoder. Put {CONFIG_NAME} and {' or '.join(WEIGHTS_NAMES)} there.",
        )
    with _asking_the_hub(name):
        config = hub.try_to_load_from_cache(name, CONFIG_NAME)
        return (isinstance(config, str) and _files_in(Path(config).parent)) or _download(name)


def find_preprocessor(name: str, files: EncoderFiles) -> Path | None:
    """The file that says how to prepare pixels for an encoder in the transformers format, if it has one."""
    if (path := files.folder / PREPROCESSOR_NAME).is_file():
        return path
    if not Path(name).is_absolute():
        with _asking_the_hub(name), suppress(hub.errors.RemoteEntryNotFoundError):
            return Path(hub.hf_hub_download(name, PREPROCESSOR_NAME))
    return None


@contextmanager
def _asking_the_hub(name: str) -> Iterator[None]:
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        with naming_a_full_disk():
            yield
    except MilscopeError:
        raise
    except Exception as error:  # the hub passes on the errors of whichever HTTP or Xet client it uses
        raise MilscopeError(ErrorCode.ENCODER_UNAVAILABLE, _how_to_get(name)) from error


def _files_in(folder: Path) -> EncoderFiles | None:
    weights = next((folder / name for name in WEIGHTS_NAMES if (folder / name).is_file()), None)
    return EncoderFiles(folder, weights) if weights and (folder / CONFIG_NAME).is_file() else None


def _download(repository: str) -> EncoderFiles:
    folder = Path(hub.hf_hub_download(repository, CONFIG_NAME)).parent
    try:
        weights = hub.hf_hub_download(repository, WEIGHTS_NAMES[0])
    except hub.errors.RemoteEntryNotFoundError:
        weights = hub.hf_hub_download(repository, WEIGHTS_NAMES[1])
    return EncoderFiles(folder, Path(weights))


def _how_to_get(repository: str) -> str:
    known = find_known(repository)
    access = f"accept its terms at https://huggingface.co/{repository} and set HF_TOKEN"
    if known is None:
        advice = f"Check the name (short names: {', '.join(KNOWN_ENCODERS)}). If it is gated, {access}."
    elif known.is_gated:
        advice = f"It is gated, under {known.licence}: {access}."
    else:
        advice = "Check that this machine reaches huggingface.co, through its proxy if it has one."
    return (
        f"The encoder {repository} could not be downloaded. {advice} Without a connection, run "
        f"`hf download {repository}` elsewhere and copy the hub's cache to {hub.constants.HF_HUB_CACHE}."
    )


@cache
def _sha256(path: Path, size_bytes: int, modified_ns: int) -> str:
    """The size and time are there so that a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
