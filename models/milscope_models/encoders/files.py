"""Finds an encoder's configuration and weights: in a folder, in the hub's cache, or on the hub.

The hub's client is imported only when it is needed: that takes 0.1 s, and a compact encoder needs none.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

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
    from huggingface_hub import try_to_load_from_cache

    with _asking_the_hub(name):
        config = try_to_load_from_cache(name, CONFIG_NAME)
        return (isinstance(config, str) and _files_in(Path(config).parent)) or _download(name)


def find_preprocessor(name: str, files: EncoderFiles) -> Path | None:
    """The file that says how to prepare pixels for an encoder in the transformers format, if it has one."""
    if (path := files.folder / PREPROCESSOR_NAME).is_file():
        return path
    if Path(name).is_absolute():
        return None
    with _asking_the_hub(name):
        return _download_if_there(name, PREPROCESSOR_NAME)


@contextmanager
def _asking_the_hub(name: str) -> Iterator[None]:
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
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
    from huggingface_hub import hf_hub_download

    folder = Path(hf_hub_download(repository, CONFIG_NAME)).parent
    weights = _download_if_there(repository, WEIGHTS_NAMES[0])
    return EncoderFiles(folder, weights or Path(hf_hub_download(repository, WEIGHTS_NAMES[1])))


def _download_if_there(repository: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    with suppress(RemoteEntryNotFoundError):
        return Path(hf_hub_download(repository, name))
    return None


def _how_to_get(repository: str) -> str:
    from huggingface_hub import constants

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
        f"`hf download {repository}` elsewhere and copy the hub's cache to {constants.HF_HUB_CACHE}."
    )


@cache
def _sha256(path: Path, size_bytes: int, modified_ns: int) -> str:
    """The size and time are there so that a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
