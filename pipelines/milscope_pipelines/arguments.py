"""Checks what Python callers pass to the library's functions."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from pydantic import TypeAdapter, ValidationError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.mistakes import describe_option
from milscope.schemas.pooling import Pooling

PathLike = str | os.PathLike[str]
Options = TypeVar("Options")


class FeatureKeywords(TypedDict, total=False):
    """The fields of FeatureOptions, as keywords."""

    encoder: PathLike | None
    pooling: Pooling | None
    tile_um: float | None
    tile_px: int | None
    step_um: float | None
    mpp: float | None


def feature_options(keywords: FeatureKeywords) -> FeatureOptions:
    if unknown := keywords.keys() - FeatureKeywords.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    encoder = keywords.get("encoder")
    return checked(FeatureOptions, **{**keywords, "encoder": encoder and os.fspath(encoder)})


def as_path(path: PathLike) -> Path:
    """`~` is expanded, since no shell has done it."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on a name such as ~slide.svs)


def as_paths(paths: PathLike | Iterable[PathLike]) -> tuple[Path, ...]:
    return tuple(map(as_path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def checked(kind: type[Options], **keywords: Any) -> Options:
    """Build a schema or a dataclass of options, or raise an error that names each wrong one."""
    try:
        return TypeAdapter(kind).validate_python(keywords)
    except ValidationError as error:
        sentences = dict.fromkeys(
            describe_option(mistake, "One of the options") for mistake in error.errors()
        )
        raise MilscopeError(ErrorCode.INVALID_INPUT, " ".join(sentences)) from None
