"""The models that milscope ships and those in the data folder. Every call reads the disk."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import MODEL_NAME_PATTERN, ModelCard
from milscope.storage.atomic import atomic_folder
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked
from milscope.storage.model_files import (
    ARCHIVE_SUFFIX,
    CARD_FILE,
    WEIGHTS_FILE,
    parse_card,
    with_held_encoder,
    write_archive,
)

SHIPPED_MODELS = Path(__file__).parent.parent / "shipped"


class ModelStore:
    """`models/NAME` is a link to a folder that never changes, so one rename replaces a model."""

    def __init__(self, folder: DataFolder) -> None:
        self._root = folder.models

    def names(self) -> list[str]:
        cards = (card for root in (SHIPPED_MODELS, self._root) for card in root.glob(f"*/{CARD_FILE}"))
        return sorted({card.parent.name for card in cards if _is_name(card.parent.name)})

    def path(self, name: str) -> Path:
        """The model's folder. It stays readable while the model is being replaced."""
        for root in (self._root, SHIPPED_MODELS):
            if _is_name(name) and (root / name / CARD_FILE).is_file():
                return (root / name).resolve()
        raise MilscopeError(
            ErrorCode.UNKNOWN_MODEL,
            f"There is no model named {name!r}. Choose one of: {', '.join(self.names())}; "
            "or train or import one.",
        )

    def card(self, name: str) -> ModelCard:
        return parse_card((self.path(name) / CARD_FILE).read_bytes()).model_copy(update={"name": name})

    def features(self, name: str) -> FeatureSpec:
        """How the model embeds slides. Unlike its card alone, this holds a compact encoder's weights."""
        folder = self.path(name)
        card = parse_card((folder / CARD_FILE).read_bytes())
        return with_held_encoder(card, (folder / WEIGHTS_FILE).read_bytes()).features

    def check_name(self, name: str, *, replace: bool = False) -> None:
        """Raise unless a model may be added under this name."""
        if not _is_name(name):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{name!r} cannot name a model. Use up to 64 letters, digits, dots, dashes and "
                "underscores, starting with a letter or a digit.",
            )
        if (SHIPPED_MODELS / name).exists():
            raise MilscopeError(ErrorCode.CONFLICT, f"{name!r} ships with milscope. Choose another `name`.")
        if not replace and (self._root / name).exists():
            raise MilscopeError(
                ErrorCode.CONFLICT, f"A model named {name!r} exists. Choose another name, or set `replace`."
            )

    @contextmanager
    def adding(self, name: str, *, replace: bool = False) -> Iterator[Path]:
        """Yield a folder to save a model in. It takes the name if the block succeeds."""
        self.check_name(name, replace=replace)
        versions, link = self._versions(name), self._root / name
        with self._lock():
            self.check_name(name, replace=replace)  # another process may have held the lock
            versions.mkdir(parents=True, exist_ok=True)
            previous, version = link.resolve(), versions / uuid.uuid4().hex
            with atomic_folder(version) as folder:
                yield folder
            if link.exists() and not link.is_symlink():  # a folder that someone copied in
                link.rename(versions / uuid.uuid4().hex)
            new_link = version.with_suffix(".link")
            new_link.symlink_to(version.relative_to(self._root))
            new_link.replace(link)
            for older in versions.iterdir():
                if older.name not in (version.name, previous.name):
                    shutil.rmtree(older, ignore_errors=True)

    def export(self, name: str, destination: Path, *, replace: bool = False) -> Path:
        """Write the model as this file, or as a file in this folder, and return the file."""
        folder = self.path(name)
        path = destination / f"{name}{ARCHIVE_SUFFIX}" if destination.is_dir() else destination
        if path.exists() and not replace:
            raise MilscopeError(ErrorCode.CONFLICT, f"{path} exists. Name another file, or set `replace`.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_archive(folder, path)
        except OSError as error:
            raise MilscopeError(ErrorCode.INVALID_INPUT, f"{path} cannot be written: {error}") from error
        return path

    def remove(self, name: str) -> None:
        if self.path(name).is_relative_to(SHIPPED_MODELS.resolve()):
            raise MilscopeError(ErrorCode.CONFLICT, f"{name!r} ships with milscope and cannot be removed.")
        versions = self._versions(name)
        with self._lock():
            versions.mkdir(parents=True, exist_ok=True)
            (self._root / name).rename(versions / uuid.uuid4().hex)
            shutil.rmtree(versions)

    def _versions(self, name: str) -> Path:
        return self._root / ".versions" / name

    def _lock(self) -> AbstractContextManager[None]:
        self._root.mkdir(exist_ok=True)
        return locked(self._root / ".lock")


def _is_name(name: str) -> bool:
    return re.fullmatch(MODEL_NAME_PATTERN, name) is not None
