"""The models that milscope ships and those in the data folder. Every call reads the disk."""

import logging
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Self

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import MODEL_NAME_PATTERN, ModelCard
from milscope.schemas.projects import DEFAULT_PROJECT
from milscope.settings import Settings
from milscope.storage.atomic import atomic_file, atomic_folder
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked
from milscope.storage.model_files import (
    ARCHIVE_SUFFIX,
    CARD_FILE,
    WEIGHTS_FILE,
    check_weights,
    parse_card,
    read_archive,
    with_held_encoder,
    write_archive,
)

SHIPPED_MODELS = Path(__file__).parent.parent / "shipped"
_FIRST_DEFAULT = "lymph-node"


def default_model(settings: Settings) -> str:
    """The model to use where none is named: MILSCOPE_DEFAULT_MODEL if set, or else the data folder's."""
    return ModelStore.of(settings).default()


class ModelStore:
    """A project's models. `models/NAME` links to an immutable folder, so one rename replaces a model."""

    def __init__(
        self, folder: DataFolder, fixed_default: str | None = None, project: str = DEFAULT_PROJECT
    ) -> None:
        is_default = project == DEFAULT_PROJECT
        self.root = folder.models if is_default else folder.models / ".projects" / project
        # MILSCOPE_DEFAULT_MODEL gives no project a model of another.
        self.fixed_default = (
            fixed_default if is_default or fixed_default in _names_in(SHIPPED_MODELS) else None
        )
        self._default_file = self.root / ".default"

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(DataFolder(settings.data_dir), settings.default_model, settings.project)

    def names(self) -> list[str]:
        return sorted({*_names_in(SHIPPED_MODELS), *self.own_names()})

    def own_names(self) -> list[str]:
        return _names_in(self.root)

    def path(self, name: str) -> Path:
        """The model's folder. It stays readable while the model is being replaced."""
        for root in (self.root, SHIPPED_MODELS):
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
        """Return how the model embeds slides.

        Unlike the card alone, this includes a compact encoder's weights.
        """
        folder = self.path(name)
        card = parse_card((folder / CARD_FILE).read_bytes())
        return with_held_encoder(card, (folder / WEIGHTS_FILE).read_bytes()).features

    def is_shipped(self, name: str) -> bool:
        return self.path(name).is_relative_to(SHIPPED_MODELS.resolve())

    def default(self) -> str:
        try:
            return self.fixed_default or self._default_file.read_text(encoding="utf-8").strip()
        except FileNotFoundError:
            return _FIRST_DEFAULT

    def choose_default(self, name: str) -> None:
        with self._lock(), atomic_file(self._default_file) as partial:
            _check_can_be_default(self.card(name), name)
            partial.write_text(name, encoding="utf-8")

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
        if not replace and (self.root / name).exists():
            raise MilscopeError(
                ErrorCode.CONFLICT, f"A model named {name!r} exists. Choose another name, or set `replace`."
            )

    def check_default_stays_usable(self, name: str, folder: Path) -> None:
        """Raise if the model in this folder would replace the default, and could not be the default."""
        if name == self.default():
            _check_can_be_default(parse_card((folder / CARD_FILE).read_bytes()), name)

    @contextmanager
    def adding(self, name: str, *, replace: bool = False) -> Iterator[Path]:
        """Yield a folder to save a model in. It takes the name if the block succeeds."""
        self.check_name(name, replace=replace)
        versions, link = self._versions(name), self.root / name
        with self._lock():
            self.check_name(name, replace=replace)  # another process may have held the lock
            versions.mkdir(parents=True, exist_ok=True)
            previous, version = link.resolve(), versions / uuid.uuid4().hex
            with atomic_folder(version) as folder:
                yield folder
                self.check_default_stays_usable(name, folder)
            if link.exists() and not link.is_symlink():  # a folder that someone copied in
                link.rename(versions / uuid.uuid4().hex)
            new_link = version.with_suffix(".link")
            new_link.symlink_to(version.relative_to(self.root))
            new_link.replace(link)
            for older in versions.iterdir():
                if older.name not in (version.name, previous.name):
                    shutil.rmtree(older, ignore_errors=True)

    def cards(self) -> Iterator[ModelCard]:
        """Yield each model's card. One damaged model must not hide the others."""
        for name in self.names():
            try:
                yield self.card(name)
            except MilscopeError as error:
                logging.getLogger("milscope.models").warning(str(error), extra={"model": name})

    def import_archive(
        self, path: Path, name: str | None, check: Callable[[ModelCard], None], *, replace: bool = False
    ) -> ModelCard:
        """Add an exported model that passes `check`, under its own name unless one is given."""
        card_json, weights = read_archive(path)
        card = parse_card(card_json)
        check_weights(card, weights)
        card = with_held_encoder(card, weights).model_copy(update={"name": name or card.name})
        check(card)
        with self.adding(card.name, replace=replace) as folder:
            (folder / WEIGHTS_FILE).write_bytes(weights)
            (folder / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
        return card

    def export(self, name: str, destination: Path, *, replace: bool = False, outcomes: bool = False) -> Path:
        """Write the model as this file, or as a file in this folder, and return the file.

        What each training slide was learned as is patients' data, so it is left out without `outcomes`.
        """
        folder = self.path(name)
        path = destination / f"{name}{ARCHIVE_SUFFIX}" if destination.is_dir() else destination
        if path.exists() and not replace:
            raise MilscopeError(ErrorCode.CONFLICT, f"{path} exists. Name another file, or set `replace`.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_archive(folder, path, outcomes=outcomes)
        except OSError as error:
            raise MilscopeError(ErrorCode.INVALID_INPUT, f"{path} cannot be written: {error}") from error
        return path

    def remove(self, name: str) -> None:
        """Remove a model. The default is refused, since slides would then silently go to another model."""
        versions = self._versions(name)
        with self._lock():
            if self.is_shipped(name):
                raise MilscopeError(
                    ErrorCode.CONFLICT, f"{name!r} ships with milscope and cannot be removed."
                )
            if name == self.default():
                raise MilscopeError(
                    ErrorCode.CONFLICT, f"{name!r} is the default model. Choose another default first."
                )
            versions.mkdir(parents=True, exist_ok=True)
            (self.root / name).rename(versions / uuid.uuid4().hex)
            shutil.rmtree(versions)

    def _versions(self, name: str) -> Path:
        return self.root / ".versions" / name

    def _lock(self) -> AbstractContextManager[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        return locked(self.root / ".lock")


def _check_can_be_default(card: ModelCard, name: str) -> None:
    try:
        card.features.slide_tile_um()
    except MilscopeError as error:
        raise MilscopeError(
            error.code, f"This cannot be the default model, {name!r}. {error.message}"
        ) from error


def _names_in(root: Path) -> list[str]:
    return [card.parent.name for card in root.glob(f"*/{CARD_FILE}") if _is_name(card.parent.name)]


def _is_name(name: str) -> bool:
    return re.fullmatch(MODEL_NAME_PATTERN, name) is not None
